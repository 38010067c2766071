// Grid Engine's accounting file, as accounting(5) describes it.

#include <algorithm>

#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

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
std::string epoch_seconds(const std::string& text) {
  std::optional<double> time = parse_number(text);
  if (!time) return text;
  while (*time > 1e11) *time /= 1000;
  return *time == 0 ? "" : fmt::format("{:.3f}", *time);
}

}  // namespace

OrUnusable<Row> GridEngineJob::row() const {
  using enum TraceField;
  if (!trim(parallel_task).empty() && to_lower(trim(parallel_task)) != "none") {
    return Unusable{"a task of a parallel job, which ran inside its job", quote(parallel_task)};
  }
  return Row{{{kId, fmt::format("{}_{}", job, task)},
              {kSubmit, epoch_seconds(submitted)},
              {kStart, epoch_seconds(started)},
              {kEnd, epoch_seconds(ended)},
              {kCpus, slots}}};
}

OrUnusable<Row> gridengine_record(std::string_view line) {
  const std::vector<std::string_view> pieces = split(line, ':');
  const std::vector<std::string> fields(pieces.begin(), pieces.end());
  if (fields.size() < kFewestFields || !parse_number(fields[kJobNumber])) {
    return garbled(kNoRecord, quote(line));
  }
  // The category before the I/O wait may hold colons, as in "-l h_rt=1:00:00", but no fraction.
  auto io_wait = std::find_if(fields.begin() + kIoWait, fields.end() - 1, [](const auto& text) {
    return text.find('.') != text.npos && parse_number(text);
  });
  if (io_wait == fields.end() - 1 || parse_number(io_wait[1])) io_wait = fields.begin() + kIoWait;
  const GridEngineJob job{fields[kJobNumber], fields[kTaskNumber], fields[kSubmissionTime],
                          fields[kStartTime], fields[kEndTime],    fields[kGrantedSlots],
                          io_wait[1]};
  return job.row();
}

}  // namespace bindd
