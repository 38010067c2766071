#include "agent/tools/simulate/trace/gridengine.h"

#include <algorithm>
#include <vector>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

// Of accounting(5).
enum AccountingField : size_t {
  kJobNumber = 5,
  kSubmissionTime = 8,
  kStartTime = 9,
  kEndTime = 10,
  kGrantedSlots = 34,
  kTaskNumber = 35,
  kIoWait = 40,
  kFewestFields = 43,
};

// Releases count seconds, milliseconds or microseconds since 1970, and write 0 for never.
std::string epoch_seconds(std::string_view text) {
  std::optional<double> time = parse_number(trim(text));
  if (!time) return std::string(text);
  while (*time > 1e11) *time /= 1000;
  return *time == 0 ? "" : fmt::format("{:.3f}", *time);
}

std::optional<GridEngineRecord> split_at_colons(std::string_view line) {
  const std::vector<std::string_view> fields = split(line, ':');
  if (fields.size() < kFewestFields) return std::nullopt;
  for (const size_t field : {kJobNumber, kSubmissionTime, kStartTime, kEndTime, kGrantedSlots}) {
    if (!parse_number(trim(fields[field]))) return std::nullopt;
  }
  // The category before it may hold colons, as in "-l h_rt=1:00:00", but no decimal fraction.
  size_t io_wait = kIoWait;
  const auto is_fraction = [](std::string_view text) {
    return text.find('.') != std::string_view::npos && parse_number(text);
  };
  if (const auto found = std::find_if(fields.begin() + kIoWait, fields.end() - 1, is_fraction);
      found != fields.end() - 1 && !parse_number(found[1])) {
    io_wait = found - fields.begin();
  }
  return GridEngineRecord{fields[kJobNumber], fields[kTaskNumber], fields[kSubmissionTime],
                          fields[kStartTime], fields[kEndTime],    fields[kGrantedSlots],
                          fields[io_wait + 1]};
}

class GridEngineLog final : public TraceFormat {
 public:
  std::string_view name() const override { return "gridengine"; }

  void read(std::string_view line, int64_t number, TraceBuilder& trace) override {
    if (const std::optional<GridEngineRecord> record = split_at_colons(line)) {
      record->add_to(trace, number);
    } else {
      trace.skip({"not an accounting record", quote(line)}, number);
    }
  }
};

}  // namespace

void GridEngineRecord::add_to(TraceBuilder& trace, int64_t line) const {
  if (!trim(parallel_task).empty() && to_lower(trim(parallel_task)) != "none") {
    trace.skip({"a task of a parallel job, which ran inside its job", quote(parallel_task)}, line);
    return;
  }
  const std::string id = fmt::format("{}_{}", job, task);
  const std::string submit = epoch_seconds(submitted);
  const std::string start = epoch_seconds(started);
  const std::string end = epoch_seconds(ended);
  Row row;
  row.set(TraceField::kId, id);
  row.set(TraceField::kSubmit, submit);
  row.set(TraceField::kStart, start);
  row.set(TraceField::kEnd, end);
  row.set(TraceField::kCpus, slots);
  trace.add_once(std::move(row), line);
}

std::unique_ptr<TraceFormat> recognise_gridengine(std::string_view line) {
  return split_at_colons(line) ? std::make_unique<GridEngineLog>() : nullptr;
}

}  // namespace bindd
