// bindd's placement on one node, in Slurm's core numbers. Between two jobs few nodes change, so
// the placer remembers its answers.
#pragma once

#include <compare>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "plugins/slurm/controller/cluster.h"

namespace bindd::slurm {

// What a job needs of one node.
struct Demand {
  std::string request;
  int tasks = 1;
  int cores = 1;  // as Slurm counts them
  std::string gpus;

  bool operator==(const Demand&) const = default;
};

// How many more L3 caches and sockets a placement touches than it would on the idle node.
struct Split {
  int caches = 0;
  int sockets = 0;

  auto operator<=>(const Split&) const = default;
};

// Lower is better. Every placement by a strategy other than tight has the best rank.
struct Rank {
  Split split;
  int left_in_caches = 0;  // the free cores that stay behind in the touched caches
  int left_on_node = 0;

  auto operator<=>(const Rank&) const = default;
};

struct Placement {
  CoreSet cores;  // as many as Slurm counts
  Rank rank;
};

class Placer {
 public:
  explicit Placer(const Cluster& cluster) : cluster_(cluster) {}

  // Null if the demand does not fit. The placement lasts until forget_beyond() is called.
  const Placement* place(const NodeKind& kind, const CoreSet& busy, const Demand& demand);
  // Whether the node will be able to lay out the request inside these cores.
  bool fits_inside(const NodeKind& kind, const CoreSet& cores, const Demand& demand) const;
  // Forgets all answers if there are more than `most`.
  void forget_beyond(size_t most);

 private:
  struct Question {
    const NodeKind* kind;
    CoreSet busy;
    Demand demand;

    bool operator==(const Question&) const = default;
  };
  struct Hash {
    size_t operator()(const Question& question) const;
  };
  struct Layout {
    std::vector<CoreSet> caches;
    std::vector<CoreSet> sockets;
  };

  std::optional<Placement> answer(const NodeKind& kind, const CoreSet& busy, const Demand& demand);
  void top_up(const NodeKind& kind, const CoreSet& free, int count, CoreSet& cores);
  const Layout& layout_of(const NodeKind& kind);

  const Cluster& cluster_;
  std::unordered_map<Question, std::optional<Placement>, Hash> answers_;
  std::unordered_map<const NodeKind*, Layout> layouts_;
};

inline CoreSet all_cores(const NodeKind& kind) {
  return CoreSet::range(0, kind.geometry().cores - 1);
}

}  // namespace bindd::slurm
