#include "plugins/slurm/select/chooser.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "plugins/slurm/select/outlook.h"

namespace bindd::slurm {
namespace {

// Each round costs as much as Slurm's own answer, under the controller's locks.
constexpr int kMostRounds = 8;
constexpr Split kUnsplit;
constexpr Split kLeastSplit{.sockets = 1};

}  // namespace

std::optional<Placement> Chooser::place(const Share& share, int cores, Sockets sockets) {
  const Node& node = nodes_[share.node];
  if (node.kind == nullptr) return Placement{share.cores};
  // Under OverSubscribe and gang scheduling, Slurm gives out cores that are in use.
  if (job_.has_fixed_cores || share.cores.intersects(node.busy)) {
    return fits(share) ? std::optional(Placement{share.cores}) : std::nullopt;
  }
  CoreSet busy = node.busy;
  if (job_.keeps_sockets && sockets == Sockets::kKept && cores == share.cores.size()) {
    if (std::optional<Placement> placement = place_by_socket(share)) return placement;
    if (job_.request.empty()) return std::nullopt;
    // The job at least stays on its sockets.
    const int width = node.kind->geometry().cores / node.kind->geometry().sockets;
    CoreSet others = all_cores(*node.kind);
    for (const int core : share.cores) {
      others -= CoreSet::range(core / width * width, (core / width + 1) * width - 1);
    }
    busy |= others;
  }
  // On other sockets, Slurm will choose other GPUs.
  const Demand demand{job_.request, job_.request.empty() ? 1 : share.tasks, cores,
                      sockets == Sockets::kKept ? share.gpus : ""};
  const Placement* placement = placer_.place(*node.kind, busy, demand);
  return placement == nullptr ? std::nullopt : std::optional(*placement);
}

// Each socket keeps its number of cores. A request must then divide into whole tasks.
std::optional<Placement> Chooser::place_by_socket(const Share& share) {
  const Node& node = nodes_[share.node];
  const Geometry& geometry = node.kind->geometry();
  const int width = geometry.cores / geometry.sockets;
  Placement whole;
  for (int first = 0; first < geometry.cores; first += width) {
    const CoreSet socket = CoreSet::range(first, first + width - 1);
    Demand demand{job_.request, 1, (share.cores & socket).size(), share.gpus};
    if (demand.cores == 0) continue;
    if (!job_.request.empty()) {
      if (share.tasks * demand.cores % share.cores.size() != 0) return std::nullopt;
      demand.tasks = share.tasks * demand.cores / share.cores.size();
    }
    const Placement* part =
        placer_.place(*node.kind, node.busy | (all_cores(*node.kind) - socket), demand);
    if (part == nullptr) return std::nullopt;
    whole.cores |= part->cores;
    whole.rank.split.caches += part->rank.split.caches;
  }
  return whole;
}

Chooser::Plan Chooser::plan(const Allocation& answer, Sockets sockets, std::optional<Split> below) {
  Plan plan;
  const Allocation dealt = as_dealt(answer);
  for (size_t position = 0; const Share& share : dealt) {
    const int cores = share.tasks == answer[position++].tasks
                          ? share.cores.size()
                          : cores_for(job_, nodes_[share.node], share.tasks);
    const std::optional<Placement> placement = place(share, cores, sockets);
    if (!placement || (below && placement->rank.split >= *below)) {
      plan.unfit.push_back(share.node);
      continue;
    }
    plan.offers.push_back({share.node});
    if (!job_.has_fixed_cores) plan.offers.back().cores = placement->cores;
    plan.worst = std::max(plan.worst, placement->rank);
  }
  return plan;
}

// The nodes on which a share like this one has a placement.
std::vector<Chooser::Candidate> Chooser::candidates_for(const Share& share) {
  const Node& model = nodes_[share.node];
  const int counted = share.cores.size();
  Demand demand{job_.request, job_.request.empty() ? 1 : share.tasks};
  std::vector<Candidate> candidates;
  for (int index = 0; index < std::ssize(nodes_); ++index) {
    const Node& node = nodes_[index];
    // A request may need a heavier node, or one that is powered down. No other job does.
    if (node.kind == nullptr || (job_.request.empty() && node.weight > model.weight)) continue;
    demand.cores =
        node.cpus_per_core == model.cpus_per_core ? counted : cores_for(job_, node, share.tasks);
    if (demand.cores > node.free) continue;
    if (const Placement* placement = placer_.place(*node.kind, node.busy, demand)) {
      candidates.push_back({index, placement});
    }
  }
  return candidates;
}

// Slurm may refuse a node, for its memory perhaps. So that many refusals cost little, each offer
// has four times as many nodes as the one before it.
bool Chooser::try_in_order(std::vector<Candidate> candidates) {
  const auto grade = [&](const Candidate& candidate) {
    return std::tie(nodes_[candidate.node].weight, candidate.placement->rank.split);
  };
  const auto is_worse = [&](const Candidate& left, const Candidate& right) {
    return std::tie(nodes_[left.node].weight, left.placement->rank, left.node) >
           std::tie(nodes_[right.node].weight, right.placement->rank, right.node);
  };
  std::ranges::make_heap(candidates, is_worse);
  for (size_t most = 1; !candidates.empty(); most = std::min(4 * most, nodes_.size())) {
    const Candidate best = candidates.front();
    std::vector<Offer> offers;
    while (!candidates.empty() && offers.size() < most &&
           grade(candidates.front()) == grade(best)) {
      offers.push_back({candidates.front().node, candidates.front().placement->cores});
      std::ranges::pop_heap(candidates, is_worse);
      candidates.pop_back();
    }
    const std::optional<Allocation> answer = slurm_.allocate(offers, 1);
    if (answer && meets_request(*answer)) return true;
  }
  return false;
}

// Slurm chooses among the offers. A node on which its choice has no placement is withdrawn.
bool Chooser::negotiate(std::vector<Offer> offers, int node_count, Sockets sockets,
                        std::optional<Split> below) {
  for (int round = 0; round < kMostRounds && !offers.empty(); ++round) {
    const std::optional<Allocation> answer = slurm_.allocate(offers, node_count);
    if (!answer) return false;
    Plan planned = plan(*answer, sockets, below);
    if (commit(planned)) return true;
    if (planned.unfit.empty()) planned.unfit.push_back(answer->front().node);
    std::erase_if(offers, [&](const Offer& offer) {
      return std::ranges::binary_search(planned.unfit, offer.node);
    });
  }
  return false;
}

bool Chooser::commit(const Plan& plan) {
  if (!plan.unfit.empty()) return false;
  const auto answer = slurm_.allocate(plan.offers, static_cast<int>(plan.offers.size()));
  return answer && meets_request(*answer);
}

bool Chooser::fits(const Share& share) const {
  const NodeKind* kind = nodes_[share.node].kind;
  return job_.request.empty() || kind == nullptr ||
         placer_.fits_inside(*kind, share.cores,
                             {job_.request, share.tasks, share.cores.size(), share.gpus});
}

bool Chooser::meets_request(const Allocation& allocation) const {
  return std::ranges::all_of(as_dealt(allocation), [&](const Share& share) { return fits(share); });
}

Allocation Chooser::as_dealt(Allocation allocation) const {
  const int count = static_cast<int>(allocation.size());
  if (job_.dealing == Dealing::kAny || count > job_.tasks) return allocation;
  for (int position = 0; Share & share : allocation)
    share.tasks = dealt_tasks(job_, count, position++);
  return allocation;
}

Verdict Chooser::start_plain(const Allocation& own, const std::function<bool()>& may_wait) {
  const Plan here = plan(own, Sockets::kKept);
  if (!here.unfit.empty()) return Verdict::kSlurmsOwn;
  if (move_plain(own, here.worst, true)) return Verdict::kLastAnswer;
  if (here.worst.split != kUnsplit) {
    if (own.size() == 1 && may_wait()) return Verdict::kNotNow;
    if (move_plain(own, here.worst, false)) return Verdict::kLastAnswer;
  }
  const bool changes = !std::ranges::equal(
      own, here.offers, [](const auto& has, const auto& gets) { return has.cores == gets.cores; });
  return changes && commit(here) ? Verdict::kLastAnswer : Verdict::kSlurmsOwn;
}

// Looks for nodes that are better than those of Slurm's own answer: first for nodes on which the
// job is unsplit, and in a second call for nodes on which it is less split.
bool Chooser::move_plain(const Allocation& own, const Rank& here, bool unsplit) {
  const bool slurm_picks = own.size() > 1 || job_.keeps_sockets || job_.slurm_picks_nodes;
  if (here == Rank{} || (slurm_picks && here.split == kUnsplit)) return false;
  // Fewer nodes to choose from could spread the job over more switches.
  if (own.size() > 1 && (job_.slurm_picks_nodes || !unsplit)) return false;

  const auto heaviest = [&](const Share& share) {
    return std::pair(nodes_[share.node].weight, share.cores.size());
  };
  std::vector<Candidate> candidates = candidates_for(*std::ranges::max_element(own, {}, heaviest));
  std::erase_if(candidates, [&](const Candidate& candidate) {
    const Rank& rank = candidate.placement->rank;
    return (rank.split == kUnsplit) != unsplit ||
           (slurm_picks ? rank.split >= here.split : rank >= here);
  });
  if (!slurm_picks) return try_in_order(std::move(candidates));
  std::vector<Offer> offers;
  offers.reserve(candidates.size());
  for (const Candidate& candidate : candidates) offers.push_back({candidate.node});
  return negotiate(std::move(offers), static_cast<int>(own.size()), Sockets::kKept,
                   unsplit ? kLeastSplit : here.split);
}

bool Chooser::would_be_split(int node) {
  const int cores = cores_for(job_, nodes_[node], job_.tasks);
  const auto candidates = candidates_for({node, CoreSet::range(0, cores - 1), job_.tasks});
  return nodes_[node].kind != nullptr && cores <= nodes_[node].free && !candidates.empty() &&
         std::ranges::none_of(candidates, [](const Candidate& candidate) {
           return candidate.placement->rank.split == kUnsplit;
         });
}

Verdict Chooser::start_request(const std::optional<Allocation>& own) {
  return (own && start_on_free_cores(*own)) || preempt() ? Verdict::kLastAnswer : Verdict::kNotNow;
}

bool Chooser::start_on_free_cores(const Allocation& own) {
  const bool slurm_picks =
      own.size() > 1 || job_.keeps_sockets || job_.slurm_picks_nodes || job_.has_fixed_cores;
  if (!slurm_picks && try_in_order(candidates_for(own.front()))) return true;
  if (commit(plan(own, Sockets::kKept))) return true;

  Outlook outlook(job_, slurm_, placer_);
  return std::ranges::any_of(outlook.node_counts(), [&](int node_count) {
    const std::vector<Offer> offers = outlook.wide_offers(node_count);
    return negotiate(offers, node_count, Sockets::kKept) ||
           (job_.keeps_sockets && negotiate(offers, node_count, Sockets::kAny));
  });
}

bool Chooser::preempt() {
  if (!slurm_.has_departures()) return false;
  Outlook outlook(job_, slurm_, placer_);
  if (!outlook.advance_to_room()) return false;
  do {
    const int node_count = outlook.node_counts().front();
    const std::vector<Offer> offers = outlook.exact_offers(node_count);
    // The job may need the memory or the GRES of a job that has none of the cores.
    for (const auto victims : {ConsTres::Victims::kOnOfferedCores, ConsTres::Victims::kAny}) {
      const std::optional<Allocation> answer = slurm_.preempt(offers, node_count, victims);
      if (answer && meets_request(*answer)) return true;
    }
  } while (outlook.advance_to(Outlook::kEnd));
  return false;
}

std::optional<Forecast> Chooser::forecast_request() {
  Outlook outlook(job_, slurm_, placer_);
  if (!outlook.advance_to_room()) return std::nullopt;
  // Slurm counts cores, so it does not see that those of a request must come free together.
  const auto ask = [&](auto offers) {
    const int node_count = outlook.node_counts().front();
    std::optional<Forecast> forecast = slurm_.forecast((outlook.*offers)(node_count), node_count);
    if (!forecast) return forecast;
    for (const int node : forecast->nodes) {
      forecast->start = std::max(forecast->start, outlook.since(node));
    }
    return forecast;
  };
  std::optional<Forecast> best = ask(&Outlook::exact_offers);
  // Where the first nodes lack something else for long, others may be ready sooner.
  if (outlook.advance_to(best ? best->start - 1 : Outlook::kEnd)) {
    std::optional<Forecast> other = ask(&Outlook::exact_offers);
    if (other && (!best || other->start < best->start)) best = std::move(other);
  }
  // The job's options or GRES may want other sockets, or more cores, than were offered.
  if (!best && (job_.keeps_sockets || job_.has_gres)) best = ask(&Outlook::wide_offers);
  return best;
}

}  // namespace bindd::slurm
