// A job history: the Standard Workload Format, JSON, or what Slurm, PBS or Grid Engine recorded.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/base/time_text.h"
#include "agent/model/request.h"

namespace bindd {

// Counts what could not be used, by reason, and keeps the first case of each reason.
struct Tally {
  struct Entry {
    std::string reason;
    int64_t count = 0;
    int64_t first_line = 0;
    std::string first_detail;
  };

  // `reason` must come from a small fixed set. Text that varies belongs in `detail`.
  void add(std::string_view reason, int64_t line, std::string_view detail = {});

  std::vector<Entry> entries;
  int64_t total = 0;
};
// "3 rows: a job step (first on line 4: '12.batch')"
std::string describe(const Tally::Entry& entry, std::string_view noun);

struct TraceJob {
  Milliseconds submit = 0;
  Milliseconds runtime = 0;
  int64_t line = 0;
  int cpus = 0;     // 0 if the job's own request gives its size
  int request = 0;  // an index into Trace::requests
};

struct Trace {
  std::string_view format;      // swf, jsonl, sacct, pbs or gridengine
  bool has_slurm_cpus = false;  // the CPUs stand under one of Slurm's names, such as NCPUS
  std::vector<TraceJob> jobs;   // in order of submission
  // The jobs' own requests. The first request is empty.
  std::vector<PartialRequest> requests = {PartialRequest()};
  // Every line that is not a job, blank, a comment or a header.
  Tally skipped;
  // The unknown JSON keys of jobs that were read anyway.
  Tally ignored;
};

// Called now and then with the number of lines read, or of jobs replayed.
using Progress = std::function<void(int64_t)>;

// Recognises the format from the content. Fails if no job can be read.
Result<Trace> read_trace(int fd, const Progress& progress = {});

}  // namespace bindd
