#include "agent/tools/simulate/replay/cluster.h"

#include "agent/placement/fit.h"
#include "agent/service/plan/plan.h"

namespace bindd {

SimulatedCluster::SimulatedCluster(const Site& idle, const Meter& meter, int hosts, bool alike,
                                   Dispatch dispatch)
    : meter_(meter), hosts_(hosts, Host{idle}), alike_(alike), dispatch_(dispatch) {
  for (int host = 0; host < hosts; ++host) idle_hosts_.insert(idle_hosts_.end(), host);
}

std::vector<Piece> SimulatedCluster::start(const SimulatedDemand& demand, std::string_view id) {
  std::vector<Piece> pieces;
  if (std::ssize(idle_hosts_) < demand.whole_hosts) return pieces;
  // Only the rest can fail, so it goes first, and keeps off the idle hosts that are needed whole.
  if (demand.rest) {
    const int last_whole =
        demand.whole_hosts == 0 ? -1 : *std::next(idle_hosts_.begin(), demand.whole_hosts - 1);
    std::optional<Piece> rest;
    if (dispatch_ == Dispatch::kFit) rest = start_unsplit(demand.rest, id, last_whole);
    if (dispatch_ == Dispatch::kBest) rest = start_on_best(demand.rest, id, last_whole);
    if (!rest) rest = start_on_first_fit(demand.rest, id, last_whole);
    if (!rest) return pieces;
    pieces.push_back(*rest);
  }
  for (int taken = 0; taken < demand.whole_hosts; ++taken) {
    const int host = *idle_hosts_.begin();
    pieces.push_back(*start_on(host, demand.whole, id));
  }
  return pieces;
}

void SimulatedCluster::finish(Piece piece) {
  Host& host = hosts_[piece.host];
  host.ledger.apply({.drop = {piece.binding->grant}});
  if (host.ledger.bindings().empty()) idle_hosts_.insert(piece.host);
  summarise(piece.host);
}

HostIndex& SimulatedCluster::index_for(Unit unit) {
  for (auto& [known, index] : summaries_) {
    if (known == unit) return index;
  }
  const auto count = static_cast<int>(hosts_.size());
  HostIndex& index = summaries_.emplace_back(unit, HostIndex(count)).second;
  for (int host = 0; host < count; ++host) {
    index.set_room(host, hosts_[host].available(unit));
  }
  return index;
}

HostIndex& SimulatedCluster::index_for_size(int cores) {
  const auto count = static_cast<int>(hosts_.size());
  const auto [entry, is_new] = unsplit_.try_emplace(cores, count);
  for (int host = 0; is_new && host < count; ++host) {
    entry->second.set_room(host, unsplit_sizes(hosts_[host].occupancy()).contains(cores) ? 1 : 0);
  }
  return entry->second;
}

std::optional<Piece> SimulatedCluster::start_unsplit(const std::shared_ptr<const Spec>& spec,
                                                     std::string_view id, int last_set_aside) {
  const Request& request = *spec->request;
  const Site& site = hosts_.front().site;
  // A request that has a shape is never split more than it allows.
  if (need_of(request).has_shape) return std::nullopt;
  const int per_core = site.capacity(request.unit) / std::max(1, site.capacity(Unit{}));
  const auto cores = static_cast<int>((units_needed(request) - 1) / std::max(1, per_core) + 1);
  HostIndex& index = index_for_size(cores);
  int host = index.first_with_room(1);
  while (host >= 0 && host <= last_set_aside && idle_hosts_.contains(host)) {
    host = index.first_with_room(1, host + 1);
  }
  return host < 0 ? std::nullopt : start_on(host, spec, id);
}

std::optional<Piece> SimulatedCluster::start_on_best(const std::shared_ptr<const Spec>& spec,
                                                     std::string_view id, int last_set_aside) {
  const Request& request = *spec->request;
  const HostIndex& index = index_for(request.unit);
  const auto need = static_cast<int>(units_needed(request));
  // All idle hosts are alike, so the first that is not set aside stands for the others.
  const auto idle = idle_hosts_.upper_bound(last_set_aside);
  std::optional<std::pair<Rank, int>> best;
  for (int host = -1; (host = index.first_with_room(need, host + 1)) >= 0;) {
    if (idle_hosts_.contains(host) && (idle == idle_hosts_.end() || host != *idle)) continue;
    const auto [entry, is_new] = hosts_[host].ranks.try_emplace(spec);
    std::optional<Rank>& rank = entry->second;
    if (is_new) {
      ++decisions_;
      const Occupancy& occupancy = hosts_[host].occupancy();
      if (const Decision found = place(occupancy, request); found.granted()) {
        rank = meter_.rank(found.cpus, request.unit.kind, occupancy.free() - found.cpus);
      }
    }
    if (rank && (!best || *rank < best->first)) best = {*rank, host};
  }
  return best ? start_on(best->second, spec, id) : std::nullopt;
}

std::optional<Piece> SimulatedCluster::start_on_first_fit(const std::shared_ptr<const Spec>& spec,
                                                          std::string_view id, int last_set_aside) {
  const Request& request = *spec->request;
  HostIndex& index = index_for(request.unit);
  const auto need = static_cast<int>(units_needed(request));
  for (int host = -1; (host = index.first_with_room(need, host + 1)) >= 0;) {
    if (host <= last_set_aside && idle_hosts_.contains(host)) continue;
    if (const std::optional<Piece> piece = start_on(host, spec, id)) return piece;
    if (alike_) index.set_room(host, need - 1);
  }
  return std::nullopt;
}

std::optional<Piece> SimulatedCluster::start_on(int host, const std::shared_ptr<const Spec>& spec,
                                                std::string_view id) {
  ++decisions_;
  auto& [site, ledger, ranks] = hosts_[host];
  OrRefusal<Plan> planned = plan(
      ledger, site,
      NewBinding{.draft = {{.key = {std::string(id)}, .spec = spec}}, .reason = Reason::kUnwanted},
      {});
  if (!planned) return std::nullopt;
  const GrantNumber grant = ledger.apply(planned->change).drop.front();
  idle_hosts_.erase(host);
  summarise(host);
  return Piece{host, &ledger.at(grant)};
}

void SimulatedCluster::summarise(int host) {
  hosts_[host].ranks.clear();
  for (auto& [unit, index] : summaries_) index.set_room(host, hosts_[host].available(unit));
  if (unsplit_.empty()) return;
  const CpuSet sizes = unsplit_sizes(hosts_[host].occupancy());
  for (auto& [cores, index] : unsplit_) index.set_room(host, sizes.contains(cores) ? 1 : 0);
}

}  // namespace bindd
