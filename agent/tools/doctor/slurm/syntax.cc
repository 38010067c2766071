#include "agent/tools/doctor/slurm/syntax.h"

#include <algorithm>
#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd::cli {
namespace {

constexpr std::string_view kBlanks = " \t\r\n\v\f";
constexpr int kDeepestInclude = 16;

// A line as Slurm reads it: without comments, continuations and escapes.
struct CleanLine {
  std::string text;
  std::vector<size_t> offsets;  // where each character was
  size_t end = 0;               // of the last line that it took, before the line feed
};

CleanLine clean_line(std::string_view text) {
  CleanLine line;
  for (size_t at = 0; at < text.size() && text[at] != '\n' && text[at] != '#';) {
    if (text[at] == '\\') {
      const size_t next = std::min(text.find_first_not_of(" \t\r", ++at), text.size());
      if (next == text.size() || text[next] == '\n' || text[next] == '#') {
        line.end = at = std::min(text.find('\n', next), text.size() - 1) + 1;
        continue;
      }
    }
    line.text += text[at];
    line.offsets.push_back(at);
    line.end = ++at;
  }
  line.end = std::min(text.find('\n', line.end), text.size());
  return line;
}

// What an editor or a web page may leave, and Slurm would take for part of a word.
std::string_view stray_character(std::string_view written, const CleanLine& line) {
  if (line.text.starts_with("\ufeff") || line.text.starts_with("\xff\xfe"))
    return "a byte-order mark";
  if (line.text.substr(0, line.text.find('"')).find("\u00a0") != std::string::npos)
    return "a no-break space";
  const bool has_bare_cr =
      written.find('\n') == written.npos && trim(written).find('\r') != written.npos;
  return has_bare_cr ? "lines that end in CR alone" : "";
}

bool is_key(std::string_view word) {
  return !word.empty() && std::all_of(word.begin(), word.end(), [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '.';
  });
}

class SlurmFileReader {
 public:
  explicit SlurmFileReader(const std::filesystem::path& top) : directory_(top.parent_path()) {}

  Result<> read(const std::filesystem::path& path, int depth) {
    if (depth > kDeepestInclude) {
      return invalid(fmt::format("{}: its includes go round in a circle", path.string()));
    }
    BINDD_ASSIGN(const std::string text, read_settings_file(path));
    int number = 1;
    for (std::string_view rest = text; !rest.empty();) {
      const CleanLine line = clean_line(rest);
      const std::string_view written = rest.substr(0, line.end);
      if (const std::string_view stray = stray_character(written, line); !stray.empty()) {
        return invalid(fmt::format("{}:{}: Slurm cannot read {}", path.string(), number, stray));
      }
      const std::vector<std::string_view> words = words_of(line.text);
      if (words.size() == 2 && to_lower(words[0]) == "include") {
        BINDD_TRY(read(included_file(std::string(words[1]), path), depth + 1));
      } else if (!words.empty()) {
        BINDD_ASSIGN(SlurmLine parsed, SlurmLine::parse(path, number, std::string(written)));
        cluster_ = parsed.value("ClusterName").value_or(cluster_);
        lines_.push_back(std::move(parsed));
      }
      number += 1 + static_cast<int>(std::count(written.begin(), written.end(), '\n'));
      rest.remove_prefix(std::min(line.end + 1, rest.size()));
    }
    return Done{};
  }

  std::vector<SlurmLine> lines() && { return std::move(lines_); }

 private:
  // Slurm looks beside slurm.conf; older releases looked beside the file that includes.
  std::filesystem::path included_file(std::string name, const std::filesystem::path& from) const {
    for (size_t at = 0; (at = name.find("%c", at)) != name.npos; at += cluster_.size()) {
      name.replace(at, 2, to_lower(cluster_));
    }
    const std::filesystem::path usual = directory_ / name;
    return access(usual.c_str(), F_OK) == 0 ? usual : from.parent_path() / name;
  }

  std::filesystem::path directory_;
  std::string cluster_;
  std::vector<SlurmLine> lines_;
};

}  // namespace

Result<SlurmLine> SlurmLine::parse(const std::string& file, int number, std::string text) {
  const CleanLine clean = clean_line(text);
  const std::string_view all = clean.text;
  SlurmLine line(file);
  for (size_t at = 0, end = 0; (at = all.find_first_not_of(kBlanks, end)) != all.npos;) {
    const size_t equals = std::min(all.find('=', at), all.size());
    std::string_view key = all.substr(at, equals - at);
    key = key.substr(0, key.find_last_not_of(kBlanks) + 1);
    const size_t start = all.find_first_not_of(kBlanks, equals + 1);
    if (!is_key(key) || start == all.npos) {
      return invalid(
          fmt::format("{}:{}: {} is not Key=value", file, number, quote(trim(all.substr(at)))));
    }
    const size_t close = all[start] == '"' ? all.find('"', start + 1) : all.npos;
    end = close != all.npos ? close + 1 : std::min(all.find_first_of(kBlanks, start), all.size());
    const size_t quotes = close != all.npos ? 1 : 0;
    line.pairs_.push_back({to_lower(key),
                           std::string(all.substr(start + quotes, end - start - 2 * quotes)),
                           clean.offsets[at], clean.offsets[start], clean.offsets[end - 1] + 1});
  }
  line.number_ = number;
  line.text_ = std::move(text);
  return line;
}

const SlurmLine::Pair* SlurmLine::find(std::string_view key) const {
  const auto last =
      std::find_if(pairs_.rbegin(), pairs_.rend(),
                   [key = to_lower(key)](const Pair& pair) { return pair.key == key; });
  return last == pairs_.rend() ? nullptr : &*last;
}

bool SlurmLine::starts_with(std::string_view key) const {
  return !pairs_.empty() && pairs_.front().key == to_lower(key);
}

std::optional<std::string> SlurmLine::value(std::string_view key) const {
  const Pair* pair = find(key);
  return pair != nullptr ? std::optional(pair->value) : std::nullopt;
}

KeyValues SlurmLine::settings() const {
  KeyValues settings;
  for (const Pair& pair : pairs_) settings.set(pair.key, pair.value);
  return settings;
}

std::string SlurmLine::where() const { return fmt::format("{}:{}", file_, number_); }

Edit SlurmLine::set(std::string_view key, std::string_view value) {
  std::string written;
  for (const char letter : value) {
    if (letter == '#' || letter == '\\') written += '\\';
    written += letter;
  }
  if (written.find_first_of(kBlanks) != written.npos) written = '"' + written + '"';

  std::string text = text_;
  if (const Pair* pair = find(key)) {
    const size_t begin = value.empty() ? pair->begin : pair->value_begin;
    text.replace(begin, pair->end - begin, written);
  } else if (pairs_.empty()) {
    text.insert(0, fmt::format("{}={}", key, written));
  } else if (!value.empty()) {
    text.insert(pairs_.back().end, fmt::format(" {}={}", key, written));
  }
  Edit change = replace_with(trim(text).empty() ? "" : text);
  if (Result<SlurmLine> changed = parse(file_, number_, text)) *this = *std::move(changed);
  return change;
}

Result<std::vector<SlurmLine>> read_slurm_file(const std::string& path) {
  SlurmFileReader reader(path);
  BINDD_TRY(reader.read(path, 0));
  return std::move(reader).lines();
}

}  // namespace bindd::cli
