// Reading the schedulers' configuration: files of KEY=value, and the output of their commands.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"

namespace bindd::cli {

// Keys are in lower case.
class Settings {
 public:
  // One "key SEPARATOR value" a line; a line that ends in a backslash goes on.
  static Settings from_lines(std::string_view text, char separator);
  // "Key=value" words, as on a line of slurm.conf.
  static Settings from_words(std::string_view line);

  // Those of `later` win.
  void merge(const Settings& later);

  bool has(std::string_view key) const { return values_.contains(key); }
  std::string text(std::string_view key) const;
  int64_t number(std::string_view key, int64_t otherwise) const;
  // Whether the value has `part` in it, in any case.
  bool mentions(std::string_view key, std::string_view part) const;
  bool is_on(std::string_view key) const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

std::vector<std::string_view> words_of(std::string_view line);
// Without comments and empty lines, and with each "Include PATTERN" replaced by those files' lines.
Result<std::vector<std::string>> read_slurm_lines(const std::string& path);
// Whether a Slurm host list such as "gpu1,node[01-16,20]" has this name.
bool hostlist_has(std::string_view list, std::string_view host);

// The standard output of a command that succeeds within a few seconds.
Result<std::string> output_of(std::vector<std::string> command);

}  // namespace bindd::cli
