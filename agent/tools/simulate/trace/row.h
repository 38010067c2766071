// One job as a trace spells it, and what its fields mean.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "agent/model/request.h"
#include "agent/tools/simulate/trace/trace.h"

namespace bindd {

enum class TraceField {
  kId,
  kState,
  kSubmit,
  kStart,
  kEnd,
  kRuntime,
  kElapsed,  // the run time in sacct's column Elapsed, which is written as HH:MM:SS
  kCpus,
  kSlurmCpus,
  kTres,
  kRequestedCpus,
};
// The field that a column or a key names, whatever its case, blanks and punctuation.
std::optional<TraceField> field_named(std::string_view name);

struct Row {
  bool has(TraceField field) const { return fields.contains(field); }
  // Empty if the field is absent, or says Unknown, None or -1.
  std::string_view text(TraceField field) const;

  std::map<TraceField, std::string> fields;
  PartialRequest request;
  bool id_is_unique = true;  // If true, a second row with the same id and times is a repeat.
};

// Why a line is not a job.
struct Unusable {
  std::string_view reason;
  std::string detail;
  bool is_garbled = false;  // false for a valid record of something else, such as a step
};
inline Unusable garbled(std::string_view reason, std::string detail = "") {
  return {reason, std::move(detail), true};
}
template <typename T>
using OrUnusable = Result<T, Unusable>;

// The times and the size of the row's job.
OrUnusable<TraceJob> job_of(const Row& row);
// Whether sacct could have written `text` for that field. "Unknown" counts.
bool is_readable(TraceField field, std::string_view text);
// A spreadsheet turns 01:00:00 into 0.041666667 days, which would be mistaken for seconds.
bool counts_days(std::string_view elapsed);
// Accepts only a finite decimal number.
std::optional<double> parse_number(std::string_view text);

}  // namespace bindd
