#include "plugins/slurm/select/placer.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <utility>

#include "agent/placement/place.h"

namespace bindd::slurm {
namespace {

std::optional<CoreSet> place_beside(const NodeKind& kind, const CoreSet& busy,
                                    const Request& request) {
  Occupancy occupancy = kind.idle();
  occupancy.hold(kind.cpus_of(busy - kind.geometry().specialised));
  // Slurm hands out the GPUs, and has its own setting for the cores that are kept for them.
  const Decision decision = place(occupancy, request, {.has_gpus = true});
  return decision.granted() ? std::optional(kind.cores_of(decision.cpus)) : std::nullopt;
}

std::vector<CoreSet> domains_of(const NodeKind& kind, char letter) {
  const Topology& topology = kind.idle().topology();
  std::vector<CoreSet> domains;
  for (const Topology::Node& node : topology.nodes()) {
    if (node.letter == letter) domains.push_back(kind.cores_of(topology.cpus_of(node)));
  }
  return domains;
}

int count_touched(const std::vector<CoreSet>& domains, const CoreSet& cores) {
  return static_cast<int>(std::ranges::count_if(
      domains, [&](const CoreSet& domain) { return domain.intersects(cores); }));
}

CoreSet all_of_touched(const std::vector<CoreSet>& domains, const CoreSet& cores) {
  CoreSet touched;
  for (const CoreSet& domain : domains) {
    if (domain.intersects(cores)) touched |= domain;
  }
  return touched;
}

}  // namespace

size_t Placer::Hash::operator()(const Question& question) const {
  const auto words = question.busy.words();
  size_t hash = boost::hash_range(words.begin(), words.end());
  boost::hash_combine(hash, question.kind);
  boost::hash_combine(hash, std::hash<std::string>()(question.demand.request));
  boost::hash_combine(hash, question.demand.tasks);
  boost::hash_combine(hash, question.demand.cores);
  return hash;
}

const Placement* Placer::place(const NodeKind& kind, const CoreSet& busy, const Demand& demand) {
  Question question{&kind, busy, demand};
  auto known = answers_.find(question);
  if (known == answers_.end()) {
    std::optional<Placement> placement = answer(kind, busy, demand);
    known = answers_.emplace(std::move(question), std::move(placement)).first;
  }
  return known->second ? &*known->second : nullptr;
}

std::optional<Placement> Placer::answer(const NodeKind& kind, const CoreSet& busy,
                                        const Demand& demand) {
  const CoreSet free = all_cores(kind) - busy - kind.geometry().specialised;
  if (free.size() < demand.cores) return std::nullopt;
  const Result<Request> request =
      demand.request.empty() ? cluster_.plain_request(kind, demand.cores, demand.gpus)
                             : cluster_.request_of(demand.request, demand.tasks, demand.gpus);
  if (!request) return std::nullopt;
  std::optional<CoreSet> cores = place_beside(kind, busy, *request);
  if (!cores || cores->size() > demand.cores) return std::nullopt;
  top_up(kind, free, demand.cores, *cores);
  if (request->strategy != Strategy::kTight) return Placement{*cores};

  const Layout& layout = layout_of(kind);
  const CoreSet left = free - *cores;
  Rank rank{.left_in_caches = (all_of_touched(layout.caches, *cores) & left).size(),
            .left_on_node = left.size()};
  if (const Placement* ideal = busy.empty() ? nullptr : place(kind, {}, demand)) {
    const auto extra = [&](const std::vector<CoreSet>& domains) {
      return std::max(0, count_touched(domains, *cores) - count_touched(domains, ideal->cores));
    };
    rank.split = {extra(layout.caches), extra(layout.sockets)};
  }
  return Placement{*cores, rank};
}

// Slurm may count more cores than the request takes. The rest lie as near to those as they can.
void Placer::top_up(const NodeKind& kind, const CoreSet& free, int count, CoreSet& cores) {
  if (cores.size() == count) return;
  const Layout& layout = layout_of(kind);
  for (const CoreSet& near :
       {all_of_touched(layout.caches, cores), all_of_touched(layout.sockets, cores), free}) {
    const CoreSet spare = (near & free) - cores;
    const Result<Request> rest = cluster_.plain_request(kind, count - cores.size());
    const auto best = rest ? place_beside(kind, all_cores(kind) - spare, *rest) : std::nullopt;
    for (const int core : best ? *best : spare) {
      cores.insert(core);
      if (cores.size() == count) return;
    }
  }
}

bool Placer::fits_inside(const NodeKind& kind, const CoreSet& cores, const Demand& demand) const {
  Result<Request> request = cluster_.request_of(demand.request, demand.tasks, demand.gpus);
  if (!request) return false;
  // A window depends on the node's other jobs, which the placement has already considered.
  request->start = request->stop = 0;
  return place_beside(kind, all_cores(kind) - cores, *request).has_value();
}

void Placer::forget_beyond(size_t most) {
  if (answers_.size() > most) answers_.clear();
}

const Placer::Layout& Placer::layout_of(const NodeKind& kind) {
  const auto known = layouts_.find(&kind);
  if (known != layouts_.end()) return known->second;
  return layouts_[&kind] = Layout{domains_of(kind, 'X'), domains_of(kind, 'S')};
}

}  // namespace bindd::slurm
