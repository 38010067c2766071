// Reads the schedulers' configuration, from files of KEY=value and from their commands' output.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace bindd::cli {

// Keys match in any case.
class KeyValues {
 public:
  // Reads one "key SEPARATOR value" from each line. A backslash at the end continues the line, and
  // scontrol's "(null)" means no value.
  static KeyValues from_lines(std::string_view text, char separator);
  // "Key=value" words, as scontrol prints them.
  static KeyValues from_words(std::string_view line);

  void set(std::string_view key, std::string_view value);
  // The values of `later` win.
  void merge(const KeyValues& later);

  bool has(std::string_view key) const;
  std::string text(std::string_view key) const;
  int64_t number(std::string_view key, int64_t otherwise) const;
  // Whether the key's value contains `part`, ignoring case.
  bool mentions(std::string_view key, std::string_view part) const;
  bool is_on(std::string_view key) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

std::vector<std::string> matching_files(const std::string& pattern);

}  // namespace bindd::cli
