// One job as a trace spells it. Each format only finds the fields; what they mean is decided here.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "agent/model/request.h"
#include "agent/tools/simulate/trace/trace.h"

namespace bindd {

enum class TraceField {
  kId,
  kName,
  kState,
  kSubmit,
  kStart,
  kEnd,
  kRuntime,
  kCpus,
  kTres,
  kRequestedCpus
};
inline constexpr size_t kFieldCount = 10;

// The field that a column or a key names, whatever its case, blanks and punctuation.
std::optional<TraceField> field_named(std::string_view name);

class Row {
 public:
  void set(TraceField field, std::string_view text) { fields_[static_cast<size_t>(field)] = text; }
  bool has(TraceField field) const { return fields_[static_cast<size_t>(field)].has_value(); }
  // Empty if it is absent, or says Unknown, None or -1.
  std::string_view known(TraceField field) const;

  PartialRequest request;

 private:
  std::array<std::optional<std::string_view>, kFieldCount> fields_;
};

// Why a line is not a job.
struct Unusable {
  std::string_view reason;
  std::string detail;
};

// Whether `text` can be that field's, if only as Unknown.
bool is_readable(TraceField field, std::string_view text);
// A step of a job is none.
std::optional<Unusable> check_is_job(const Row& row);
// Fills in the times and the size of `job`.
std::optional<Unusable> interpret(const Row& row, TraceJob& job);

// A finite decimal number, and nothing else.
std::optional<double> parse_number(std::string_view text);

}  // namespace bindd
