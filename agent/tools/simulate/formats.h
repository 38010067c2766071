// The formats of a trace. Each recognises its first line, and then finds the fields in the others.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "agent/tools/simulate/row.h"

namespace bindd {

inline constexpr std::string_view kSacctCommand =
    "sacct -a -X -P -o JobID,Submit,Start,End,Elapsed,NCPUS";

class TraceFormat {
 public:
  virtual ~TraceFormat() = default;
  virtual std::string_view name() const = 0;
  // True for a line that would otherwise pass for a comment.
  virtual bool looks_like_row(std::string_view /*line*/) const { return false; }
  // A header or the like, which is no job and no loss.
  virtual bool is_framing(std::string_view line) = 0;
  // The fields of `row` last until the next call.
  virtual std::optional<Unusable> split_row(std::string_view line, Row& row) = 0;
};

// Each gives null if `line` does not begin its format.
std::unique_ptr<TraceFormat> recognise_swf(std::string_view line);
std::unique_ptr<TraceFormat> recognise_json_lines(std::string_view line);
// Fails for a header that lacks a column without which no row is of use.
Result<std::unique_ptr<TraceFormat>> recognise_sacct(std::string_view line);

}  // namespace bindd
