// The accounting log of PBS and Torque: "date time;type;id;key=value ...". Type E is a job's end.

#include <algorithm>
#include <map>

#include "agent/base/text.h"
#include "agent/model/cpu_set.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

using PbsValues = std::map<std::string_view, std::string>;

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

}  // namespace

OrUnusable<Row> pbs_record(std::string_view line) {
  using enum TraceField;
  const std::vector<std::string_view> parts = split(line, ';');
  if (parts.size() < 4 || parts[1].size() != 1 || parts[0].find(':') == line.npos ||
      parts[0].find_first_not_of("0123456789/-: ") != line.npos) {
    return garbled(kNoRecord, quote(line));
  }
  const std::string id(parts[2]);
  if (parts[1] != "E") return Unusable{"a record of something other than a job's end"};
  if (id.find("[]") != id.npos) {
    return Unusable{"a whole array, whose jobs have records of their own", quote(id)};
  }
  PbsValues values = split_values({parts[3].begin(), line.end()});
  return Row{{{kId, id},
              {kSubmit, values[values.contains("ctime") ? "ctime" : "qtime"]},
              {kStart, values["start"] == "0" ? "" : values["start"]},
              {kEnd, values["end"]},
              {kCpus, fmt::to_string(cpus_of_pbs_job(values))}}};
}

}  // namespace bindd
