#include "agent/placement/devices/core_share.h"

#include <algorithm>

#include "agent/placement/search.h"

namespace bindd {
namespace {

// The pool's cores that are local to the same GPUs.
struct Neighbourhood {
  GpuSet gpus;
  std::vector<Range> cores;
};

GpuSet sharers_of(const Topology& topology, const Scope& scope) {
  return scope.gpu_sharers != nullptr ? *scope.gpu_sharers : gpu_pool_of(topology, scope);
}

// Held cores count too, so that a share has the same size whenever it is asked for.
std::vector<Neighbourhood> neighbourhoods(const Occupancy& occupancy, const Request& request,
                                          const Scope& scope) {
  const Topology& topology = occupancy.topology();
  const Bitmap outside = *busy_for(occupancy, request, scope, Load::kIdle);
  const View idle(occupancy, request, outside);
  const GpuSet sharers = sharers_of(topology, scope);
  std::vector<Neighbourhood> found;
  idle.for_each_offer(idle.everything(), [&](const Offer& core) {
    GpuSet near;
    for (const int gpu : sharers) {
      if (topology.gpu(gpu).cpus.contains(topology.cpu_order()[core.threads.first]))
        near.insert(gpu);
    }
    const auto same = std::ranges::find(found, near, &Neighbourhood::gpus);
    (same == found.end() ? found.emplace_back(Neighbourhood{near}) : *same)
        .cores.push_back(core.threads);
    return true;
  });
  return found;
}

int share_in(const Neighbourhood& neighbourhood, const GpuSet& gpus) {
  const int own = (neighbourhood.gpus & gpus).size();
  return own == 0 ? 0
                  : static_cast<int>(neighbourhood.cores.size()) * own / neighbourhood.gpus.size();
}

}  // namespace

int least_share(const Occupancy& occupancy, const Request& request, const Scope& scope,
                const GpuSet& gpus) {
  const std::vector<Neighbourhood> all = neighbourhoods(occupancy, request, scope);
  int least = kMaxThreads;
  for (const int gpu : gpus) {
    int share = 0;
    for (const Neighbourhood& each : all) share += share_in(each, GpuSet::range(gpu, gpu));
    least = std::min(least, share);
  }
  return std::max(least, 1);
}

void search_in_share(const Occupancy& occupancy, const View& view, const Scope& scope,
                     const Terms& terms, Decision& decision) {
  const Request& request = view.request();
  GpuSet own;
  for (const GpuSet& gpus : decision.gpus) own |= gpus;
  const bool leaves_gpus = !own.empty() && own != sharers_of(view.topology(), scope);
  if (!leaves_gpus && request.core_parts == 1) {
    search(view, terms, decision);
    return;
  }
  const std::vector<Neighbourhood> all = neighbourhoods(occupancy, request, scope);
  int most = 0;
  for (const Neighbourhood& each : all) most += static_cast<int>(each.cores.size());
  most = std::max(most / request.core_parts, set_count(request));

  if (leaves_gpus) {
    Bitmap beyond = view.grantable();
    int share = 0;
    for (const Neighbourhood& each : all) {
      const auto slots = std::ranges::count_if(
          decision.gpus, [&](const GpuSet& gpus) { return gpus.intersects(each.gpus); });
      int left = std::min(std::max(share_in(each, own), static_cast<int>(slots)), most - share);
      share += left;
      Bitmap taken(view.topology(), CpuSet());
      for (const Range core : each.cores) {
        if (!view.busy().any(core) && left-- > 0) taken.set(core);
      }
      beyond -= taken;
    }
    beyond |= view.busy();
    Request strict = request;
    strict.soft = false;
    if (search(View(occupancy, strict, beyond), terms, decision)) return;
    if (share > 0) most = share;
  }
  // Too few cores are free beside the GPUs, or there is no GPU: each slot gets as many as another.
  Request even = request;
  even.amount = std::min(most, view.count_offers(view.everything())) / set_count(request);
  even.amount = std::max(even.amount, 1);
  while (!search(View(occupancy, even, view.busy()), terms, decision) && even.amount > 1)
    even.amount /= 2;
}

}  // namespace bindd
