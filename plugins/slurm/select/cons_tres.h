// Slurm's select/cons_tres, as bindd sees it during one test of one job. bindd never allocates. It
// offers cons_tres some cores of some nodes, and cons_tres checks everything else: memory, GRES,
// licences, reservations, the network and the job's own options.
#pragma once

#include <cstdint>
#include <ctime>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "plugins/slurm/controller/node_kind.h"

namespace bindd::slurm {

struct Node {
  const NodeKind* kind = nullptr;  // null for a node that is left to Slurm
  CoreSet busy;                    // allocated, specialised, or reserved for other jobs
  int free = 0;                    // the number of cores that are not busy
  int cpus_per_core = 1;           // how many CPUs of each core this job would use
  std::uint64_t weight = 0;        // Slurm takes lighter nodes first
};

// srun does not learn that a request has raised the CPUs per task. So srun deals tasks to nodes
// without regard to the job's CPUs on each node, and the allocation must match that dealing.
enum class Dealing {
  kAny,
  kEvenly,  // 7 tasks on 3 nodes are 3+2+2
  kPacked,  // 5+1+1
};

struct Job {
  std::string request;  // in the one-word form; empty for a job without a request
  int tasks = 1;
  int min_nodes = 1;
  int max_nodes = 1;
  int tasks_per_node = 0;  // 0 if any number will do
  int cpus_per_task = 1;
  int min_cpus_per_node = 1;
  Dealing dealing = Dealing::kAny;
  bool tasks_share_cores = true;
  bool has_gres = false;
  // Slurm gives the job whole nodes or whole sockets, so there are no cores to choose.
  bool has_fixed_cores = false;
  // The job's options or its GRES decide how many cores it has on each socket.
  bool keeps_sockets = false;
  // The topology plugin, or a rule such as LLN, decides between nodes that are equally good.
  bool slurm_picks_nodes = false;
};

// A job's part of one node. A node is named by its position in ConsTres::nodes().
struct Share {
  int node = 0;
  CoreSet cores;
  int tasks = 1;
  std::string gpus;  // "gpu:0,gpu:2"
};
using Allocation = std::vector<Share>;

struct Offer {
  int node = 0;
  std::optional<CoreSet> cores;  // without a value, the whole node
};

// The cores that a running job would give up, and when.
struct Departure {
  std::time_t time = 0;
  Allocation shares;
};

struct Forecast {
  std::time_t start = 0;
  std::vector<int> nodes;
};

class ConsTres {
 public:
  static constexpr int kAnyNodeCount = 0;
  enum class Victims { kOnOfferedCores, kAny };

  virtual ~ConsTres() = default;

  // The nodes that the controller lets this job choose from.
  virtual std::span<const Node> nodes() = 0;
  // The running jobs, in the order in which they would make way. For a forecast, all jobs count.
  // For a job that starts now, only the jobs that it may preempt or share cores with count.
  virtual bool has_departures() = 0;
  virtual std::optional<Departure> next_departure() = 0;

  // Each of these three calls replaces the previous answer. The controller gets the last answer.
  virtual std::optional<Allocation> allocate(std::span<const Offer> offers, int node_count) = 0;
  // The allocation is empty if the victims must end first. The controller then tests the job again.
  virtual std::optional<Allocation> preempt(std::span<const Offer> offers, int node_count,
                                            Victims victims) = 0;
  virtual std::optional<Forecast> forecast(std::span<const Offer> offers, int node_count) = 0;
};

}  // namespace bindd::slurm
