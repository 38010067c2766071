// Replays a trace in virtual time. Jobs start in order of submission, without backfill.
#pragma once

#include <string>

#include "agent/config/config.h"
#include "agent/placement/occupancy.h"
#include "agent/service/site.h"
#include "agent/tools/simulate/replay/cluster.h"
#include "agent/tools/simulate/replay/demand.h"
#include "agent/tools/simulate/trace/trace.h"

namespace bindd {

struct Scenario {
  // A simulation binds its jobs even if the site's configuration turns binding off.
  static Scenario of(Host host, Config config, int hosts);

  Site site;       // shared by every host
  Occupancy idle;  // a host before any job
  int hosts = 1;
  CountedUnit counted;
  Dispatch dispatch = Dispatch::kCount;
};

// One way of binding that is tried.
struct Candidate {
  std::string name;
  PartialRequest request;  // fills the gaps in a job's own request
  PartialRequest forced;   // overrides both `request` and the job's own request
  Milliseconds unsplit_wait = 0;
};

struct Outcome {
  std::string name;
  Milliseconds unsplit_wait = 0;
  int64_t placed = 0;
  Tally unplaced;
  Milliseconds span = 0;  // from the first submission to the last end
  Milliseconds mean_wait = 0;
  Milliseconds median_wait = 0;
  Milliseconds p95_wait = 0;
  Milliseconds longest_wait = 0;
  double utilisation = 0;
  // The jobs of several cores, and how many of them touch more domains than their size needs.
  int64_t multi_core = 0;
  int64_t split_l3 = 0;
  int64_t crossed_sockets = 0;
  // How many sockets and dies the cluster has, and the mean number that have a job.
  int64_t sockets = 0;
  double sockets_awake = 0;
  int64_t dies = 0;
  double dies_awake = 0;
  int64_t decisions = 0;
};

// Fails for a request that no job could make, such as an unknown policy.
Result<> check_candidate(const Scenario& scenario, const Candidate& candidate);
Result<Outcome> simulate(const Scenario& scenario, const Trace& trace, const Candidate& candidate,
                         const Progress& progress = {});

}  // namespace bindd
