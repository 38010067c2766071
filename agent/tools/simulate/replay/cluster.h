// Many identical hosts, each with the agent's own ledger and planning.
#pragma once

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "agent/ledger/ledger.h"
#include "agent/placement/occupancy.h"
#include "agent/placement/place.h"
#include "agent/service/site.h"
#include "agent/tools/simulate/replay/demand.h"
#include "agent/tools/simulate/replay/host_index.h"
#include "agent/tools/simulate/replay/meter.h"

namespace bindd {

// A job's binding on one host.
struct Piece {
  int host = 0;
  const Binding* binding = nullptr;
};

// How a job's host is chosen.
enum class Dispatch {
  kCount,  // the first host that can grant the job
  kFit,    // the first host where the job is not split, or else as kCount
  kBest,   // the host with the lowest Rank
};
constexpr auto names_of(Dispatch) {
  return std::to_array<std::string_view>({"count", "fit", "best"});
}

class SimulatedCluster {
 public:
  // `alike` promises that all requests differ only in size. A host that refuses a request is then
  // not asked for that size or more until the host's jobs change.
  SimulatedCluster(const Site& idle, const Meter& meter, int hosts, bool alike,
                   Dispatch dispatch = Dispatch::kCount);

  // Starts the whole job, or returns no piece.
  std::vector<Piece> start(const SimulatedDemand& demand, std::string_view id);
  void finish(Piece piece);
  // How often a single host was asked to place a request.
  int64_t decisions() const { return decisions_; }

 private:
  struct Host {
    Site site;
    Ledger ledger;
    // The rank of each request tried since the host's jobs last changed. No rank means a refusal.
    std::map<std::shared_ptr<const Spec>, std::optional<Rank>> ranks;

    const Occupancy& occupancy() const {
      return site.with_held(ledger.held_below(kNoGrant) | site.state().host.held);
    }
    int available(Unit unit) const { return occupancy().available(unit); }
  };

  HostIndex& index_for(Unit unit);
  HostIndex& index_for_size(int cores);
  std::optional<Piece> start_unsplit(const std::shared_ptr<const Spec>& spec, std::string_view id,
                                     int last_set_aside);
  std::optional<Piece> start_on_best(const std::shared_ptr<const Spec>& spec, std::string_view id,
                                     int last_set_aside);
  std::optional<Piece> start_on_first_fit(const std::shared_ptr<const Spec>& spec,
                                          std::string_view id, int last_set_aside);
  std::optional<Piece> start_on(int host, const std::shared_ptr<const Spec>& spec,
                                std::string_view id);
  void summarise(int host);

  const Meter& meter_;
  std::vector<Host> hosts_;
  std::set<int> idle_hosts_;
  std::vector<std::pair<Unit, HostIndex>> summaries_;  // one for each unit that has been asked for
  // For each number of cores that was asked for, an index with 1 for each host that has it unsplit.
  std::map<int, HostIndex> unsplit_;
  bool alike_;
  Dispatch dispatch_;
  int64_t decisions_ = 0;
};

}  // namespace bindd
