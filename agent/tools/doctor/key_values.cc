#include "agent/tools/doctor/key_values.h"

#include <glob.h>

#include "agent/base/text.h"

namespace bindd::cli {
namespace {

std::vector<std::string> logical_lines(std::string_view text) {
  std::vector<std::string> lines;
  bool goes_on = false;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line.substr(0, line.find('#')));
    if (!goes_on) lines.emplace_back();
    goes_on = line.ends_with('\\');
    lines.back() += line.substr(0, line.size() - (goes_on ? 1 : 0));
  }
  std::erase(lines, "");
  return lines;
}

}  // namespace

KeyValues KeyValues::from_lines(std::string_view text, char separator) {
  KeyValues settings;
  for (const std::string_view line : logical_lines(text)) {
    const size_t at = line.find(separator);
    if (at == std::string_view::npos) continue;
    const std::string_view value = trim(line.substr(at + 1));
    if (value != "(null)") settings.set(trim(line.substr(0, at)), value);
  }
  return settings;
}

KeyValues KeyValues::from_words(std::string_view line) {
  return from_lines(fmt::format("{}", fmt::join(words_of(line), "\n")), '=');
}

void KeyValues::set(std::string_view key, std::string_view value) {
  values_[to_lower(key)] = value;
}

bool KeyValues::has(std::string_view key) const { return values_.contains(to_lower(key)); }

void KeyValues::merge(const KeyValues& later) {
  for (const auto& [key, value] : later.values_) values_[key] = value;
}

std::string KeyValues::text(std::string_view key) const {
  const auto found = values_.find(to_lower(key));
  return found == values_.end() ? "" : found->second;
}

int64_t KeyValues::number(std::string_view key, int64_t otherwise) const {
  const Result<int64_t> value = parse_integer(text(key), 0, 1 << 20);
  return value ? *value : otherwise;
}

bool KeyValues::mentions(std::string_view key, std::string_view part) const {
  return to_lower(text(key)).find(to_lower(part)) != std::string::npos;
}

bool KeyValues::is_on(std::string_view key) const {
  const Result<bool> value = parse_boolean(text(key));
  return value && *value;
}

std::vector<std::string> matching_files(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return files;
}

}  // namespace bindd::cli
