#include "agent/tools/doctor/slurm/plugin.h"

#include <link.h>

#include <cstring>
#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/tools/doctor/key_values.h"

namespace bindd::cli {
namespace {

constexpr int kDeepestPlugstack = 16;

Result<std::optional<std::string>> search_plugstack(const std::filesystem::path& path, int depth) {
  if (depth > kDeepestPlugstack) {
    return invalid(fmt::format("{}: its includes go round in a circle", path.string()));
  }
  BINDD_ASSIGN(const std::string text, read_settings_file(path));
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> words = words_of(line.substr(0, line.find('#')));
    if (words.size() < 2) continue;
    if (words[0] == "include") {
      for (const std::string& file : matching_files(path.parent_path() / words[1])) {
        auto found = search_plugstack(file, depth + 1);
        if (!found || *found) return found;
      }
    } else if ((words[0] == "required" || words[0] == "optional") &&
               words[1].ends_with(kSpankPlugin)) {
      return std::optional<std::string>(words[1]);
    }
  }
  return std::optional<std::string>();
}

// Element `index` of an array at `offset`; zeros if that is outside the file.
template <typename T>
T element_at(std::string_view file, size_t offset, size_t index = 0) {
  T element{};
  if (offset <= file.size() && index < (file.size() - offset) / sizeof(T)) {
    std::memcpy(&element, file.data() + offset + index * sizeof(T), sizeof(T));
  }
  return element;
}

std::optional<uint32_t> exported_number(const std::string& file, std::string_view name) {
  if (!file.starts_with(ELFMAG)) return std::nullopt;
  const auto header = element_at<ElfW(Ehdr)>(file, 0);
  const auto section = [&](size_t index) {
    return element_at<ElfW(Shdr)>(file, header.e_shoff, index);
  };
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const ElfW(Shdr) table = section(index);
    if (table.sh_type != SHT_DYNSYM || table.sh_size > file.size()) continue;
    for (size_t entry = 0; entry < table.sh_size / sizeof(ElfW(Sym)); ++entry) {
      const auto symbol = element_at<ElfW(Sym)>(file, table.sh_offset, entry);
      const size_t name_at = section(table.sh_link).sh_offset + symbol.st_name;
      if (name_at >= file.size() || name != file.c_str() + name_at) continue;
      const ElfW(Shdr) home = section(symbol.st_shndx);
      return element_at<uint32_t>(file, home.sh_offset + symbol.st_value - home.sh_addr);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string SlurmRelease::to_string() const { return fmt::format("{}.{:02}", year, month); }

Result<std::optional<std::string>> find_in_plugstack(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) return std::optional<std::string>();
  return search_plugstack(path, 0);
}

Result<SlurmRelease> release_of_plugin(const std::string& path) {
  BINDD_ASSIGN(const std::string file, read_file(path));
  const std::optional<uint32_t> version = exported_number(file, "plugin_version");
  if (!version) return invalid(fmt::format("{} is not a Slurm plugin", path));
  return SlurmRelease{static_cast<int>(*version >> 16), static_cast<int>(*version >> 8 & 0xff)};
}

}  // namespace bindd::cli
