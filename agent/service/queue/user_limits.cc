#include "agent/service/queue/user_limits.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "agent/base/layout.h"

namespace bindd {
namespace {

struct Limit {
  std::optional<int64_t> UserLimits::* most;
  int64_t Amounts::* amount;
  std::string (*in_words)(int64_t);
};

// A refusal names the first limit that is passed. The cores come last, because a request for all
// cores is cut to their limit, and is then refused only for its GPUs or its memory.
constexpr std::array<Limit, 3> kLimits = {{
    {&UserLimits::gpus, &Amounts::gpus, [](int64_t gpus) { return count_of(gpus, "GPU"); }},
    {&UserLimits::memory, &Amounts::memory,
     [](int64_t bytes) { return format_size(bytes) + " of memory"; }},
    {&UserLimits::cores, &Amounts::cores, [](int64_t cores) { return count_of(cores, "core"); }},
}};

const Limit* limit_passed(const UserLimits& limits, const Amounts& before, const Amounts& after) {
  for (const Limit& limit : kLimits) {
    const int64_t most = std::max((limits.*limit.most).value_or(INT64_MAX), before.*limit.amount);
    if (after.*limit.amount > most) return &limit;
  }
  return nullptr;
}

// The threads of `cpus` that lie in its first `count` cores.
CpuSet first_cores(const CpuSet& cpus, int64_t count, const Topology& host) {
  CpuSet taken;
  for (const int cpu : cpus) {
    if (!taken.contains(cpu) && count-- > 0) taken |= host.whole_cores(CpuSet::range(cpu, cpu));
  }
  return taken & cpus;
}

}  // namespace

Amounts amounts_of(const Resources& some, const Topology& host) {
  CpuSet cores;  // by the position of the first thread
  for (const int cpu : some.cpus) {
    if (host.position_of(cpu) >= 0) cores.insert(host.core_at(host.position_of(cpu)).first);
  }
  return {cores.size(), std::ssize(some.gpus), some.memory};
}

bool lies_in_own(const Binding& binding, const Ledger& ledger) {
  for (const Binding* above = ledger.find(binding.parent); above;
       above = ledger.find(above->parent)) {
    if (above->owner == binding.owner) return true;
  }
  return false;
}

Amounts held_by(uid_t user, const Ledger& ledger, const Topology& host,
                std::span<const Binding> changed, GrantNumber below) {
  Resources held;
  const auto add = [&](const Binding& binding) {
    if (binding.owner != user || lies_in_own(binding, ledger)) return;
    held += binding.is_suspended() ? Resources{.memory = binding.allocation.memory}
                                   : Resources(binding.allocation);
  };
  std::ranges::for_each(changed, add);
  for (const auto& [grant, binding] : ledger.bindings()) {
    if (grant >= below) break;
    if (binding.owner == user && std::ranges::count(changed, grant, &Binding::grant) == 0)
      add(binding);
  }
  return amounts_of(held, host);
}

bool is_within(const UserLimits& limits, const Amounts& before, const Amounts& after) {
  return limit_passed(limits, before, after) == nullptr;
}

Result<> check_within(const UserLimits& limits, uid_t user, const Amounts& before,
                      const Amounts& after) {
  const Limit* limit = limit_passed(limits, before, after);
  if (!limit) return Done{};
  return Error{
      ErrorKind::kBusy,
      fmt::format("user {} would hold {}, and the site allows each user {} (user_limits)", user,
                  limit->in_words(after.*limit->amount), limit->in_words(*(limits.*limit->most)))};
}

Resources excess_of(const Binding& planned, const UserLimits& limits, const Amounts& held,
                    const Topology& host) {
  const auto spare = [](std::optional<int64_t> most, int64_t amount) {
    return std::max<int64_t>(most.value_or(INT64_MAX) - amount, 0);
  };
  const GpuIds& gpus = planned.gpus();
  if (const int64_t most = spare(limits.gpus, held.gpus);
      planned.request().gpus == kAll && std::ssize(gpus) > most) {
    return Resources{.gpus = all_of(host).gpus} -
           Resources{.gpus = GpuIds(gpus.begin(), gpus.begin() + most)};
  }
  const std::vector<Resources>& slots = planned.allocation.slots;
  if (planned.request().amount != kAll || !limits.cores || slots.empty()) return {};
  CpuSet excess = host.cpus();
  for (const Resources& slot : slots)
    excess -= first_cores(slot.cpus, spare(limits.cores, held.cores) / std::ssize(slots), host);
  return {excess};
}

}  // namespace bindd
