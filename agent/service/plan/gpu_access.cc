#include "agent/service/plan/gpu_access.h"

#include "agent/placement/devices/locality.h"

namespace bindd {

bool is_under_scheduler(const Ledger& ledger, const Binding& binding) {
  const Binding* at = &binding;
  while (at && at->key.source.empty()) at = ledger.find(at->parent);
  return at != nullptr;
}

const Binding* nearest_gpu_holder(const Ledger& ledger, const Binding& binding) {
  const Binding* at = &binding;
  while (at && at->gpus().empty()) at = ledger.find(at->parent);
  return at;
}

std::optional<GpuIds> gpus_to_deny(const Ledger& ledger, const Site& site, const Binding& binding) {
  const Topology& host = site.topology();
  if (host.gpu_count() == 0 || is_under_scheduler(ledger, binding)) return std::nullopt;
  const Binding* holder = nearest_gpu_holder(ledger, binding);
  GpuSet denied;
  if (holder) {
    denied = host.gpus() - gpu_numbers(host, holder->gpus());
    // A child may use its ancestor's GPUs, unless the ancestor's other children hold them.
    if (holder != &binding) denied |= gpu_numbers(host, ledger.resources_below(holder->grant).gpus);
    return gpu_ids(host, denied);
  }
  denied = gpu_numbers(host, ledger.resources_below(kNoGrant).gpus);
  for (const auto& [grant, reservation] : ledger.reservations()) {
    if (reservation.has_begun(binding.since)) denied |= gpu_numbers(host, reservation.gpus());
  }
  return denied.empty() ? std::nullopt : std::optional(gpu_ids(host, denied));
}

GpuEnforcement gpu_enforcement_of(const Ledger& ledger, const Binding& binding) {
  if (binding.presence.denies_gpus) return GpuEnforcement::kCgroup;
  if (binding.gpus().empty()) return GpuEnforcement::kNone;
  return is_under_scheduler(ledger, binding) ? GpuEnforcement::kScheduler
                                             : GpuEnforcement::kVariable;
}

GpuSet fenced_gpus(const Site& site) {
  const Config& config = site.config();
  if (!config.gpu_fence || !binds_jobs(config)) return {};
  return site.topology().gpus() - site.withheld_gpus();
}

}  // namespace bindd
