#include "agent/service/plan/allocate.h"

#include <algorithm>

#include "agent/base/layout.h"
#include "agent/placement/devices/layout.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

Stage stage_of(const Decision& decision) {
  constexpr std::array kStages = {Stage::kCounters, Stage::kFilter, Stage::kWindow, Stage::kScan};
  return kStages.at(static_cast<size_t>(decision.refused_at));
}

int size_as_counted(const Topology& topology, const CpuSet& cpus, const Count& count) {
  if (count.threads) return cpus.size();
  return static_cast<int>(std::ranges::count_if(topology.nodes(), [&](const Topology::Node& node) {
    return level_of(node.letter) == kCore && topology.cpus_of(node).intersects(cpus);
  }));
}

class Allocator {
 public:
  Allocator(const Spec& spec, Reason reason)
      : asked_(spec.asked), request_(*spec.request), reason_(reason) {}

  OrRefusal<Decision> decide(const Pool& pool) const {
    const bool is_capped = asked_.counted && !pool.site().config().adapters.allow_oversize;
    if (asked_.cpus && is_capped) BINDD_TRY(check_count(pool, *asked_.cpus, ErrorKind::kNever));
    const Result<> free = pool.check_claim();
    OrRefusal<Decision> decision = asked_.cpus       ? accept_chosen(pool)
                                   : asked_.implicit ? place_by_count(pool)
                                   : is_capped       ? place_within_count(pool)
                                                     : place(pool, request_);
    // A claim that is busy must not hide that the rest would never fit.
    if (free || (!decision && decision.error().kind == ErrorKind::kNever &&
                 free.error().kind == ErrorKind::kBusy)) {
      return decision;
    }
    return Refusal{free.error(), Stage::kCounters};
  }

 private:
  OrRefusal<Decision> place(const Pool& pool, const Request& request) const {
    Decision decision = pool.place(request);
    if (decision.granted()) return decision;
    const bool never = decision.outcome == Decision::Outcome::kNever;
    return Refusal{{never ? ErrorKind::kNever : ErrorKind::kBusy,
                    reason_ == Reason::kWanted ? pool.why_refused(request, decision) : ""},
                   stage_of(decision)};
  }

  // A job that holds more than its scheduler counted makes it send work that cannot fit.
  OrRefusal<Done> check_count(const Pool& pool, const CpuSet& cpus, ErrorKind kind) const {
    const Count& count = *asked_.counted;
    const int size = size_as_counted(pool.site().topology(), cpus, count);
    if (size <= count.cpus) return Done{};
    return Refusal{
        {kind, fmt::format("the binding would hold {}, and the scheduler counted {} for the job; "
                           "ask the scheduler for more",
                           count_of(size, count.threads ? "thread" : "core"), count.cpus)},
        Stage::kPolicy};
  }

  OrRefusal<Decision> place_within_count(const Pool& pool) const {
    OrRefusal<Decision> decision = place(pool, request_);
    if (decision && check_count(pool, decision->cpus, ErrorKind::kBusy)) return decision;
    BINDD_TRY(check_count(pool, pool.idle().place(request_).cpus, ErrorKind::kNever));
    if (!decision) return decision;
    return check_count(pool, decision->cpus, ErrorKind::kBusy).error();
  }

  // One unit for each counted CPU: power cores if they suffice, and otherwise efficiency cores too.
  OrRefusal<Decision> place_by_count(const Pool& pool) const {
    const Count& count = *asked_.counted;
    Request request = request_;
    request.unit = {count.threads ? 'T' : 'C', CoreKind::kPower};
    request.either_kind = true;
    request.per_host |= count.cpus % request.slots != 0;
    request.amount = request.per_host ? count.cpus : count.cpus / request.slots;
    if (!pool.claim().gpus.empty() && !request.prefer && !request.prefer_idle) {
      const Topology& topology = pool.site().topology();
      CpuSet& beside_gpus = request.prefer.emplace();
      for (const int gpu : gpu_numbers(topology, pool.claim().gpus))
        beside_gpus |= topology.gpu(gpu).cpus;
    }
    return place(pool, request);
  }

  // The job holds the whole set. If it also says what it wants, its slots are laid out inside.
  OrRefusal<Decision> accept_chosen(const Pool& pool) const {
    const CpuSet& cpus = *asked_.cpus;
    if (const Result<> free = pool.check_free({cpus}); !free)
      return Refusal{free.error(), Stage::kScan};
    const PartialRequest& own = asked_.request;
    const bool has_layout =
        !asked_.implicit &&
        (own.has(RequestKey::kUnit) || own.has(RequestKey::kAmount) ||
         own.has(RequestKey::kSlots) || own.has(RequestKey::kCores) || own.has(RequestKey::kGpus));
    // Only a scheduler may overlap. It does not know -allowed, which then narrows just the layout.
    if (request_.allowed && !request_.allowed->contains(cpus) && !(has_layout && asked_.overlap)) {
      return Refusal{{ErrorKind::kNever, cpus_are(cpus - *request_.allowed, "not in -allowed")},
                     Stage::kScan};
    }
    Decision decision{.slots = {cpus}};
    if (has_layout && request_.amount != 0) {
      BINDD_ASSIGN(decision, place(pool.inside(cpus), request_));
    }
    decision.cpus = cpus;
    return decision;
  }

  const Ask& asked_;
  const Request& request_;
  Reason reason_;
};

// A slot that was dealt none uses its scheduler's choice: all of it, unless -bnear names a part.
void add_gpus(const Pool& pool, const Request& request, std::span<const GpuSet> dealt,
              Allocation& allocation) {
  const Topology& topology = pool.site().topology();
  const auto slots = static_cast<int>(allocation.slots.size());
  GpuSet all = gpu_numbers(topology, pool.claim().gpus);
  for (int slot = 0; slot < slots; ++slot) {
    GpuSet own = dealt.empty() ? gpus_named_for(topology, request, slot, slots) & all : dealt[slot];
    if (own.empty()) own = all;
    allocation.slots[slot].gpus = gpu_ids(topology, own);
    all |= own;
  }
  allocation.gpus = gpu_ids(topology, all);
}

}  // namespace

OrRefusal<Allocation> allocate(const Pool& pool, const Spec& spec, Reason reason) {
  BINDD_ASSIGN(Decision && decision, Allocator(spec, reason).decide(pool));
  Allocation allocation{{std::move(decision.cpus)}, {}, std::move(decision.relaxed)};
  allocation.slots.reserve(decision.slots.size());
  for (CpuSet& cpus : decision.slots) allocation.slots.push_back({std::move(cpus)});
  add_memory(pool.site().topology(), allocation);
  allocation += pool.claim();
  if (!decision.gpus.empty() || !allocation.gpus.empty())
    add_gpus(pool, *spec.request, decision.gpus, allocation);
  return allocation;
}

// Placement chooses the GPUs, as if each slot wanted any one thread of an idle host.
OrRefusal<Allocation> allocate_gpus_alone(const Pool& pool, const Request& request, Reason reason) {
  Spec spec;
  spec.request = PartialRequest(Request{.unit = {'T'},
                                        .either_kind = true,
                                        .gpus = request.gpus,
                                        .gpu_deal = request.gpu_deal,
                                        .slots = request.slots,
                                        .per_host = request.per_host,
                                        .soft = true});
  BINDD_ASSIGN(const Allocation placed,
               allocate(pool.inside(pool.site().topology().cpus()), spec, reason));
  Allocation allocation{{.gpus = placed.gpus, .memory = placed.memory}};
  for (const Resources& slot : placed.slots) allocation.slots.push_back({.gpus = slot.gpus});
  return allocation;
}

Spec quickest_to_place(Spec spec) {
  Request& request = spec.request.give(RequestKey::kStrategy);
  // Only these can make it matter which units a slot takes, and choosing well is costly.
  const bool is_hemmed_in = !request.soft && (has_window(request) || !request.near.empty());
  if (!is_hemmed_in && request.gpus == 0 && !spec.asked.counted) request.strategy = Strategy::kPack;
  return spec;
}

Waiting prospects_of(const Pool& pool, const Spec& spec) {
  const Pool idle = pool.idle();
  if (spec.asked.cpus)
    return allocate(idle, spec, Reason::kUnwanted) ? Waiting::kMayHelp : Waiting::kOnPool;
  return idle.has_units_for(*spec.request) ? Waiting::kMayHelp : Waiting::kOnPool;
}

Allocation unplaced_allocation(const Binding& binding, const Ledger& ledger) {
  const Binding* parent = ledger.find(binding.parent);
  // A scheduler runs such a step in its job's binding, which holds the GPUs already.
  const bool joins_job =
      binding.unbound.cause == UnboundCause::kParentUnbound && !binding.key.source.empty();
  if (!binding.holds_given() || joins_job) return {};
  return {parent ? binding.spec->given & parent->allocation : binding.spec->given};
}

void keep_immovable(Allocation& next, const Allocation& before) {
  const auto keep = [](Resources& in_next, const Resources& in_before) {
    in_next -= immovable(in_next);
    in_next += immovable(in_before);
  };
  keep(next, before);
  for (size_t slot = 0; slot < next.slots.size(); ++slot)
    keep(next.slots[slot], slot < before.slots.size() ? before.slots[slot] : before);
}

void add_memory(const Topology& topology, Allocation& allocation) {
  allocation.mems = memory_nodes_of(topology, allocation.cpus);
  for (Resources& slot : allocation.slots) {
    slot.mems =
        slot.cpus == allocation.cpus ? allocation.mems : memory_nodes_of(topology, slot.cpus);
  }
}

}  // namespace bindd
