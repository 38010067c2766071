// Where a job starts, and when. Slurm's own answer comes first: it says whether the job can start,
// and how many cores the job has on a node. The chooser then offers Slurm better cores.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "plugins/slurm/select/cons_tres.h"
#include "plugins/slurm/select/placer.h"

namespace bindd::slurm {

enum class Verdict {
  kLastAnswer,  // the job gets what ConsTres answered last
  kSlurmsOwn,   // the job gets what it would have got without bindd
  kNotNow,
};

class Chooser {
 public:
  Chooser(const Job& job, ConsTres& slurm, Placer& placer)
      : job_(job), slurm_(slurm), placer_(placer), nodes_(slurm.nodes()) {}

  // Starts a job without a request, to which Slurm has just given `own`. If the job has one node
  // and would be split, `may_wait` decides whether the job waits instead.
  Verdict start_plain(const Allocation& own, const std::function<bool()>& may_wait);
  // Whether a job without a request would be split on every node that is no heavier than `node`.
  bool would_be_split(int node);

  // Starts a job with a request. `own` is Slurm's last answer, for which Slurm preempted nothing.
  Verdict start_request(const std::optional<Allocation>& own);
  std::optional<Forecast> forecast_request();

 private:
  enum class Sockets { kKept, kAny };
  struct Plan {
    std::vector<Offer> offers;
    Rank worst;
    std::vector<int> unfit;  // the nodes on which the job's share has no placement
  };
  struct Candidate {
    int node;
    const Placement* placement;
  };

  std::optional<Placement> place(const Share& share, int cores, Sockets sockets);
  std::optional<Placement> place_by_socket(const Share& share);
  Plan plan(const Allocation& answer, Sockets sockets, std::optional<Split> below = std::nullopt);
  std::vector<Candidate> candidates_for(const Share& share);

  bool move_plain(const Allocation& own, const Rank& here, bool unsplit);
  bool try_in_order(std::vector<Candidate> candidates);
  bool negotiate(std::vector<Offer> offers, int node_count, Sockets sockets,
                 std::optional<Split> below = std::nullopt);
  bool commit(const Plan& plan);
  bool start_on_free_cores(const Allocation& own);
  bool preempt();
  bool fits(const Share& share) const;
  bool meets_request(const Allocation& allocation) const;
  Allocation as_dealt(Allocation allocation) const;

  const Job& job_;
  ConsTres& slurm_;
  Placer& placer_;
  std::span<const Node> nodes_;
};

}  // namespace bindd::slurm
