// The formats of a trace. Each recognises its first line, and then finds the fields in the others.
#pragma once

#include <memory>
#include <string_view>

#include "agent/tools/simulate/trace/trace_builder.h"

namespace bindd {

inline constexpr std::string_view kSacctCommand =
    "sacct -a -X -P -o JobID,Submit,Start,End,Elapsed,NCPUS";

class TraceFormat {
 public:
  virtual ~TraceFormat() = default;
  virtual std::string_view name() const = 0;
  // True for a line that would otherwise pass for a comment.
  virtual bool looks_like_row(std::string_view /*line*/) const { return false; }
  // Each line but a header or the like becomes a job or is skipped: now, or with a later line.
  virtual void read(std::string_view line, int64_t number, TraceBuilder& trace) = 0;
  virtual void finish(TraceBuilder& /*trace*/) {}
};

// Each gives null if `line` does not begin its format.
std::unique_ptr<TraceFormat> recognise_swf(std::string_view line);
std::unique_ptr<TraceFormat> recognise_json(std::string_view line);
std::unique_ptr<TraceFormat> recognise_pbs(std::string_view line);
std::unique_ptr<TraceFormat> recognise_gridengine(std::string_view line);
// Fails for a header that lacks a column without which no row is of use.
Result<std::unique_ptr<TraceFormat>> recognise_sacct(std::string_view line);

}  // namespace bindd
