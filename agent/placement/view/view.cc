#include "agent/placement/view/view.h"

#include <map>

#include "agent/placement/view/filter.h"

namespace bindd {
namespace {

// No pool could have a withheld thread, so lying outside one does not make it busy.
void add_outside(const Occupancy& occupancy, const CpuSet& pool, Bitmap& busy) {
  Bitmap outside = occupancy.grantable();
  outside -= Bitmap(occupancy.topology(), pool);
  busy |= outside;
}

// The last free cores near each GPU, so that the first stay together for others. A GPU with few
// local CPUs chooses before one with many.
void keep_cores_for(const GpuSet& gpus, const Occupancy& occupancy, Bitmap& busy) {
  const Topology& topology = occupancy.topology();
  std::multimap<int, const CpuSet*> by_size;
  for (const int gpu : gpus)
    by_size.emplace(topology.gpu(gpu).cpus.size(), &topology.gpu(gpu).cpus);
  for (const auto& [size, cpus] : by_size) {
    const Bitmap local(topology, *cpus);
    int wanted = occupancy.rules().cores_per_gpu;
    for (int end = topology.thread_count(); end > 0 && wanted > 0;) {
      const Domain& core = topology.core_at(end - 1);
      end = core.first;
      if (!local.any(core) || busy.any(core) || !occupancy.grantable().any(core)) continue;
      busy.set(threads_of(core));
      --wanted;
    }
  }
}

}  // namespace

bool is_kept_from_gpus(const Occupancy& occupancy, const Request& request, const Scope& scope) {
  if (occupancy.rules().cores_per_gpu == 0 || scope.pool != nullptr || scope.has_gpus) return false;
  return request.gpus == 0 || gpu_pool_of(occupancy.topology(), scope).empty();
}

GpuSet free_gpus(const Topology& topology, const Scope& scope, Load load) {
  const GpuSet pool = gpu_pool_of(topology, scope);
  return load == Load::kIdle || scope.gpus_held == nullptr ? pool : pool - *scope.gpus_held;
}

std::optional<Bitmap> busy_for(const Occupancy& occupancy, const Request& request,
                               const Scope& scope, Load load) {
  const Topology& topology = occupancy.topology();
  Bitmap busy = load == Load::kIdle ? occupancy.masked() : occupancy.busy();
  if (load == Load::kPresent && scope.also_busy != nullptr)
    busy |= Bitmap(topology, *scope.also_busy);
  if (is_kept_from_gpus(occupancy, request, scope)) {
    keep_cores_for(free_gpus(topology, {.gpus_held = scope.gpus_held}, load), occupancy, busy);
  }
  if (!apply_filter(topology, request.filter, busy)) return std::nullopt;
  if (scope.pool != nullptr) add_outside(occupancy, *scope.pool, busy);
  if (request.allowed) add_outside(occupancy, *request.allowed, busy);
  return busy;
}

View::View(const Occupancy& occupancy, const Request& request, const Bitmap& busy)
    : topology_(occupancy.topology()),
      request_(request),
      busy_(busy),
      grantable_(request.either_kind ? occupancy.grantable()
                                     : occupancy.grantable(request.unit.kind)),
      level_(topology_.level_for(request.unit.level)),
      domains_(topology_.domains()) {
  if (request.sort.empty()) return;
  sorted_ = sort_domains(domains_, request.sort, busy_);
  domains_ = {sorted_.get(), domains_.size()};
}

Range View::cores_of(const Offer& offer) const {
  const auto granted = [&](int index) {
    return domains_[index].is_core() && grantable_.any(domains_[index]);
  };
  Range cores{offer.domain, offer.domain + domains_[offer.domain].size};
  if (cores.size() == 1) return cores;
  while (!granted(cores.first)) ++cores.first;
  while (!granted(cores.end - 1)) --cores.end;
  return cores;
}

int View::count_offers(Range window) const {
  int count = 0;
  for_each_offer(window, [&](const Offer&) {
    ++count;
    return true;
  });
  return count;
}

}  // namespace bindd
