// A job history: the Standard Workload Format, JSON, or what Slurm, PBS or Grid Engine recorded.
//
//   BINDD_ASSIGN(const Trace trace, read_trace(fd));
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/base/time_text.h"
#include "agent/model/request.h"
#include "agent/tools/simulate/trace/tally.h"

namespace bindd {

struct TraceJob {
  Milliseconds submit = 0;
  Milliseconds runtime = 0;
  int64_t line = 0;
  int cpus = 0;     // 0 if its own request gives its size
  int request = 0;  // an index into Trace::requests
};

struct Trace {
  std::string_view format;     // swf, jsonl, sacct, pbs or gridengine
  std::vector<TraceJob> jobs;  // in order of submission
  // What jobs ask for themselves. The first is empty.
  std::vector<PartialRequest> requests = {PartialRequest()};
  // Every line that is not a job, blank, a comment or a header.
  Tally skipped;
  // Keys of JSON that mean nothing here, in jobs that were read without them.
  Tally ignored;
};

// Called now and then with the number of lines read, or of jobs replayed.
using Progress = std::function<void(int64_t)>;

// Tells the format from the content. Fails if no job can be read.
Result<Trace> read_trace(int fd, const Progress& progress = {});

// "3 rows: a job step (first on line 4: '12.batch')"
std::string describe(const Tally::Entry& entry, std::string_view noun);

}  // namespace bindd
