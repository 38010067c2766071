// The accounting log of PBS and Torque: "date time;type;id;key=value ...". Type E is a job's end.

#include <algorithm>
#include <map>

#include "agent/base/text.h"
#include "agent/model/cpu_set.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

struct PbsRecord {
  char type;
  std::string_view id;
  std::string_view text;
};

std::optional<PbsRecord> split_record(std::string_view line) {
  const size_t stamp = line.find_first_not_of("0123456789/-: ");
  if (stamp < std::string_view("1/1/2026 0:00").size() || stamp == std::string_view::npos ||
      stamp + 2 >= line.size() || line[stamp] != ';' || line[stamp + 2] != ';') {
    return std::nullopt;
  }
  const size_t end = line.find(';', stamp + 3);
  if (end == std::string_view::npos) return std::nullopt;
  return PbsRecord{line[stamp + 1], line.substr(stamp + 3, end - stamp - 3), line.substr(end + 1)};
}

using PbsValues = std::map<std::string_view, std::string_view>;

// The last of a key counts: what users choose, such as the job's name, comes before the times.
PbsValues split_values(std::string_view text) {
  PbsValues values;
  while (!text.empty()) {
    size_t end = std::min(text.find(' '), text.size());
    if (const size_t equals = text.substr(0, end).find('='); equals < end && equals + 1 < end) {
      const char mark = text[equals + 1];
      const size_t close = mark == '"' || mark == '\'' ? text.find(mark, equals + 2) : 0;
      if (close != std::string_view::npos) end = std::max(end, close);
      values[text.substr(0, equals)] = text.substr(equals + 1, end - equals - 1);
    }
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return values;
}

// Torque writes "n1/0+n1/1" or "n1/0-3,8", and PBS "n1/0*8".
int64_t cpus_in_exec_host(std::string_view hosts) {
  int64_t count = 0;
  for (const std::string_view host : split(hosts, '+')) {
    const std::string_view cpus = host.substr(host.find('/') + 1);
    if (const size_t times = cpus.find('*'); times != std::string_view::npos) {
      if (const auto many = parse_integer(cpus.substr(times + 1), 0, INT32_MAX)) count += *many;
    } else if (const Result<CpuSet> listed = CpuSet::parse(cpus)) {
      count += listed->size();
    }
  }
  return count;
}

// PBS, which also writes exec_vnode, sums the chunks in ncpus. To Torque that is one of several
// ways to ask, and may be a queue's default beside a larger "nodes".
int64_t cpus_of_pbs_job(PbsValues& values) {
  const Result<int64_t> ncpus = parse_integer(values["Resource_List.ncpus"], 0, INT32_MAX);
  if (ncpus && values.contains("exec_vnode")) return *ncpus;
  const Result<int64_t> slots = parse_integer(values["total_execution_slots"], 0, INT32_MAX);
  return std::max(ncpus ? *ncpus : 0, slots ? *slots : cpus_in_exec_host(values["exec_host"]));
}

class PbsLog final : public TraceFormat {
 public:
  std::string_view name() const override { return "pbs"; }

  void read(std::string_view line, int64_t number, TraceBuilder& trace) override {
    const std::optional<PbsRecord> record = split_record(trim(line));
    if (!record) {
      trace.skip({"not an accounting record", quote(line)}, number);
    } else if (record->type != 'E') {
      trace.skip({"a record of something else than a job's end"}, number);
    } else if (record->id.find("[]") != std::string_view::npos) {
      trace.skip({"a whole array, whose jobs have records of their own", quote(record->id)},
                 number);
    } else {
      PbsValues values = split_values(record->text);
      const std::string cpus = fmt::to_string(cpus_of_pbs_job(values));
      Row row;
      row.set(TraceField::kId, record->id);
      row.set(TraceField::kSubmit, values[values.contains("ctime") ? "ctime" : "qtime"]);
      row.set(TraceField::kStart, values["start"] == "0" ? "" : values["start"]);
      row.set(TraceField::kEnd, values["end"]);
      row.set(TraceField::kCpus, cpus);
      trace.add_once(std::move(row), number);
    }
  }
};

}  // namespace

std::unique_ptr<TraceFormat> recognise_pbs(std::string_view line) {
  return split_record(line) ? std::make_unique<PbsLog>() : nullptr;
}

}  // namespace bindd
