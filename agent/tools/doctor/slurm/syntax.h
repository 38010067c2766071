// The syntax that slurm.conf, cgroup.conf and gres.conf share, as slurm.conf(5) defines it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/hostlist.h"
#include "agent/base/result.h"
#include "agent/tools/doctor/key_values.h"
#include "agent/tools/doctor/report.h"

namespace bindd::cli {

// A line of Key=value pairs, with its continuation lines. The text is kept as the site wrote it, so
// that changing one value preserves the other values and the comments.
class SlurmLine {
 public:
  // An empty line, to be added to `file`.
  explicit SlurmLine(std::string file) : file_(std::move(file)) {}
  static Result<SlurmLine> parse(const std::string& file, int number, std::string text);

  // Keys match in any case. The first key, such as NodeName, says what the line is about.
  bool starts_with(std::string_view key) const;
  std::optional<std::string> value(std::string_view key) const;
  KeyValues settings() const;
  // "slurm.conf:12"
  std::string where() const;

  // Adds the pair if the line lacks it, and removes the pair if `value` is empty.
  Edit set(std::string_view key, std::string_view value);
  Edit replace_with(std::string text) const { return {file_, number_, text_, std::move(text)}; }

 private:
  struct Pair {
    std::string key;  // in lower case
    std::string value;
    size_t begin;  // these three are offsets into text_
    size_t value_begin;
    size_t end;
  };

  const Pair* find(std::string_view key) const;

  std::string file_;
  int number_ = 0;
  std::string text_;
  std::vector<Pair> pairs_;
};

// Each Include is replaced by the lines of its file. Text that Slurm could not read is an error.
Result<std::vector<SlurmLine>> read_slurm_file(const std::string& path);

}  // namespace bindd::cli
