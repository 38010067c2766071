// Hands a format the lines of a file, collects the jobs that the format finds, and counts the rest.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "agent/base/line_reader.h"
#include "agent/tools/simulate/trace/row.h"

namespace bindd {

inline constexpr std::string_view kSacctCommand =
    "sacct -a -X -P -o JobID,Submit,Start,End,Elapsed,NCPUS";

// Reads a file that may be compressed, or may be the only member of a zip or tar archive.
Result<LineReader::Source> unpack(int fd);

bool is_comment(std::string_view line);

class TraceReader {
 public:
  TraceReader(LineReader::Source source, Progress progress)
      : lines_(std::move(source)), progress_(std::move(progress)) {}

  // Moves to the next line that is not blank. Returns false at the end, or after refuse().
  bool next_line();
  std::string_view line() const { return line_; }
  int64_t number() const { return lines_.number(); }

  // The row that began on `line` becomes a job, or is counted as skipped.
  void add(const OrUnusable<Row>& row, int64_t line);
  // Refuses the whole file, for a fault that leaves all of it in doubt.
  void refuse(std::string_view why, int64_t line);
  Trace& trace() { return trace_; }
  Result<Trace> finish() &&;

 private:
  LineReader lines_;
  Progress progress_;
  std::string line_;
  Trace trace_;
  std::optional<Error> refusal_;
  std::map<std::string, int> request_numbers_;
  std::unordered_set<size_t> seen_;
};

}  // namespace bindd
