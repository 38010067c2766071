// Sizing: how many CPUs a scheduler must count for a job, so that the job's binding fits in them.
// A scheduler counts a job in equal *parts*: Slurm's tasks, PBS's chunks, or a Grid Engine job's
// share of a host. It has one count for all the parts, however much the hosts' units differ.
#pragma once

#include <climits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "agent/placement/fit.h"

namespace bindd {

// What a host has of each measure when it is idle, and the CPUs that are counted for one unit.
class IdleHost {
 public:
  static IdleHost of(const Occupancy& occupancy, bool counts_threads);
  // Reads the text that a host publishes: "C=16x1/X=2x8".
  static Result<IdleHost> parse(std::string_view text);

  int64_t count(FitMeasure measure) const { return row(measure).count; }
  bool is_hybrid() const { return count({{'C', CoreKind::kEfficiency}}) > 0; }
  bool meets(const Need& need) const;
  int64_t all_cpus() const;
  // Where the scheduler counts cores, the threads of a core share one CPU.
  int64_t cpus_for(Unit unit, int64_t units, int cpus_per_core) const;

 private:
  struct Row {
    int64_t count = 0;
    int64_t cpus = 0;
  };
  Row row(FitMeasure measure) const;

  std::map<std::string, Row, std::less<>> rows_;
};

// Hosts that the job may get, and that are alike.
struct HostGroup {
  const IdleHost* idle = nullptr;
  int hosts = 1;
  int listed = 0;         // how many of these hosts the job names
  int cpus_per_core = 1;  // as the scheduler counts them for this job, where `idle` counts cores
};

// What the job asks of its scheduler.
struct JobDemand {
  int tasks_per_part = 1;
  bool has_slot_per_task = true;  // If false, the request has its own number of slots.
  int own_cpus = 1;               // for each part, before sizing
  int parts = 1;
  int fewest_hosts = 1;
  int most_hosts = INT_MAX;
  // This and the next are the fewest parts that those hosts can get.
  int parts_on_fullest_host = 1;
  int parts_on_emptiest_host = 1;
  int most_tasks_on_a_host = 1;
  // Slurm's plugin can pass over any host, and take hosts whole. Other schedulers can only be told
  // to keep to one group.
  bool chooses_hosts = false;
};

struct Sizing {
  int64_t cpus = 0;  // for each part; 0 if the request binds nothing
  bool takes_whole_hosts = false;
  std::optional<size_t> only_group;  // set if the count is too small for the other groups
  // What must be available on a host at the job's start. Empty if any free CPUs will do.
  Need need;
};

// `groups` must not be empty. An error is kNever, and says why no group can grant the request.
Result<Sizing> size_job(Request request, std::span<const HostGroup> groups,
                        const JobDemand& demand);

// Returns "host" if an amount of "all" takes every unit of a host, or "part" if it takes a part
// that only the host knows. The result is empty for any other amount.
std::string_view extent_of_all(const Request& request);

}  // namespace bindd
