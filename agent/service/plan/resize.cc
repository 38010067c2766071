// The plan for giving a live job more or fewer units. It stays where it is if it can, and is
// otherwise placed anew, as a job that resumes would be.
#include "agent/placement/resize.h"

#include "agent/placement/devices/gpu_choice.h"
#include "agent/placement/devices/locality.h"
#include "agent/placement/search.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/policy.h"
#include "agent/service/plan/plan.h"
#include "agent/service/plan/shielding.h"

namespace bindd {
namespace {

// A window says where a job starts, and this one has started.
Spec without_window(Spec spec) {
  spec.request.erase(RequestKey::kStart);
  spec.request.erase(RequestKey::kStop);
  return spec;
}

class ResizePlanner {
 public:
  ResizePlanner(const Pool& pool, const Binding& job, const Ledger& ledger)
      : ledger_(ledger),
        topology_(pool.site().topology()),
        job_(job),
        request_(job.request()),
        pool_(pool) {
    for (const GrantNumber child : ledger.children_of(job.grant))
      needed_ |= ledger.at(child).cpus();
  }

  OrRefusal<Allocation> allocation(Reason reason) const {
    std::optional<Allocation> found = in_place();
    if (!found) {
      BINDD_ASSIGN(found, anew(reason));
    }
    BINDD_TRY(check_children(found->cpus));
    BINDD_TRY(check_new_memory());
    Allocation before = job_.allocation;
    if (request_.per_host) before.slots.clear();
    keep_immovable(*found, before);
    found->memory = request_.mem_bytes;
    add_memory(topology_, *found);
    return *std::move(found);
  }

 private:
  const GpuIds& gpus_of(size_t slot) const {
    const std::vector<Resources>& slots = job_.allocation.slots;
    return slot < slots.size() && !request_.per_host ? slots[slot].gpus : job_.gpus();
  }

  std::optional<Allocation> in_place() const {
    if (request_.amount == kAll) return std::nullopt;
    ResizeChoice choice{pool_.all_units_for(request_), job_.cpus(), needed_, {}, terms()};
    for (const Resources& slot : job_.allocation.slots) choice.slots.push_back(slot.cpus);
    std::optional<Allocation> best = attempt(choice, {});
    if (!request_.soft) return best;
    std::vector<std::string> relaxed;
    const auto give_up = [&](const char* option) {
      if (stays(best)) return;
      relaxed.emplace_back(option);
      if (auto found = attempt(choice, relaxed); !best || stays(found)) best = std::move(found);
    };
    if (std::exchange(choice.terms.within, 0) != 0) give_up("bwithin");
    if (!std::exchange(choice.terms.zones, {}).empty()) give_up("bnear");
    return best;
  }

  bool stays(const std::optional<Allocation>& found) const {
    return found && (found->cpus.contains(job_.cpus()) || job_.cpus().contains(found->cpus));
  }

  Terms terms() const {
    Terms strict = strict_terms(topology_, request_);
    if (request_.gpus == 0 || job_.gpus().empty()) return strict;
    std::vector<GpuSet> gpus(set_count(request_));
    for (size_t slot = 0; slot < gpus.size(); ++slot)
      gpus[slot] = gpu_numbers(topology_, gpus_of(slot));
    return near_gpus(topology_, strict, gpus);
  }

  std::optional<Allocation> attempt(ResizeChoice choice, std::vector<std::string> relaxed) const {
    Allocation found{{}, {}, std::move(relaxed)};
    for (CpuSet& slot : resize_slots(topology_, request_, choice)) {
      found.cpus |= slot;
      found.slots.push_back({std::move(slot)});
    }
    if (found.cpus.empty()) return std::nullopt;
    if (!found.cpus.contains(needed_) && job_.allocation.slots.size() > 1 &&
        !choice.slots.empty()) {
      choice.slots.clear();  // the children may fill one slot beyond its new size
      return attempt(std::move(choice), std::move(found.relaxed));
    }
    // The same checks as for a set that a scheduler chose, its count among them.
    const Spec chosen{.asked = {.cpus = found.cpus, .counted = job_.asked().counted}};
    Pool pool = pool_;
    pool.keep_to({});
    return allocate(pool, chosen, Reason::kUnwanted) ? std::optional(found) : std::nullopt;
  }

  OrRefusal<Allocation> anew(Reason reason) const {
    Pool pool = pool_;
    pool.keep_to(job_.allocation);
    Spec spec = without_window(*job_.spec);
    spec.request.erase(RequestKey::kPrefer);
    // All of its own CPUs would pass for all that there are.
    if (request_.amount != kAll) spec.request.give(RequestKey::kPrefer).prefer = job_.cpus();
    OrRefusal<Allocation> found = allocate(pool, spec, reason);
    if (found || found.error().kind != ErrorKind::kBusy || reason == Reason::kUnwanted)
      return found;
    Refusal refusal = found.error();
    refusal.message += "; the job's own CPUs count as free";
    return refusal;
  }

  OrRefusal<Done> check_children(const CpuSet& cpus) const {
    for (const GrantNumber grant : ledger_.children_of(job_.grant)) {
      const Binding& child = ledger_.at(grant);
      if (cpus.contains(child.cpus())) continue;
      return Refusal{{ErrorKind::kBusy,
                      fmt::format("{} would give up {}, which its child, {}, holds", name_of(job_),
                                  name_cpus(child.cpus() - cpus), name_of(child))},
                     Stage::kScan};
    }
    return Done{};
  }

  OrRefusal<Done> check_new_memory() const {
    if (request_.mem_bytes > job_.allocation.memory) {
      const Result<> free = pool_.check_memory(request_.mem_bytes);
      if (!free) return Refusal{free.error(), Stage::kCounters};
    }
    int64_t needed = 0;
    for (const GrantNumber child : ledger_.children_of(job_.grant))
      needed += ledger_.at(child).allocation.memory;
    if (needed <= request_.mem_bytes) return Done{};
    return Refusal{{ErrorKind::kBusy,
                    fmt::format("the job's children hold {} of memory", format_size(needed))},
                   Stage::kCounters};
  }

  const Ledger& ledger_;
  const Topology& topology_;
  const Binding& job_;  // with its new spec, and still its old allocation
  const Request& request_;
  const Pool& pool_;
  CpuSet needed_;
};

OrRefusal<Done> check_resizable(const Binding& job, const Request& request, const Site& site) {
  const auto refuse = [&](ErrorKind kind, std::string_view why) {
    return Refusal{{kind, fmt::format("{} {}", name_of(job), why)}, Stage::kPolicy};
  };
  if (job.cpus().empty())
    return refuse(ErrorKind::kNever, "holds no CPUs, so it has no size to change");
  if (job.asked().overlap)
    return refuse(ErrorKind::kNever,
                  "has the CPUs that its scheduler chose; ask the scheduler to resize the job");
  if (request.amount == 0)
    return refuse(ErrorKind::kNever, "would hold nothing; release the job instead");
  if (!job.gpus().empty() && request.gpus != 0 && set_count(request) != set_count(job.request()))
    return refuse(ErrorKind::kNever, "has GPUs for each slot, so its slots cannot change");
  if (!job.lifetime.awaited.empty() && request.slots != job.request().slots)
    return refuse(ErrorKind::kBusy, "is still waiting for some of its ranks");
  if (const std::string* device = unknown_device(site.topology(), request))
    return refuse(ErrorKind::kNever, "asks for a device that the host lacks: " + quote(*device));
  if (job.is_suspended()) return refuse(ErrorKind::kBusy, "is suspended");
  return Done{};
}

}  // namespace

OrRefusal<Allocation> allocate_resized(const Pool& pool, const Binding& job, const Ledger& ledger,
                                       Reason reason) {
  return ResizePlanner(pool, job, ledger).allocation(reason);
}

OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Resizing spec, Moment now) {
  const Binding& before = ledger.at(spec.grant);
  Binding job = before;
  job.spec = std::make_shared<const Spec>(std::move(spec.spec));
  const OrRefusal<Done> resizable = check_resizable(before, job.request(), site);
  Pool pool = Pool::of(job, ledger, site, now);
  pool.add_busy({spec.also_busy});
  OrRefusal<Allocation> allocation =
      resizable ? allocate_resized(pool, job, ledger) : resizable.error();
  if (!allocation) {
    if (before.unbound && !binds_jobs(site.config())) return Plan{};
    Refusal refusal = allocation.error();
    if (refusal.kind == ErrorKind::kBusy) refusal.waiting = Waiting::kMayHelp;
    refusal.message += changes_in_words(job.spec->changed);
    return refusal;
  }
  if (job.has_own_shield())
    BINDD_TRY(check_shield_leaves_a_cpu(ledger, site, job, allocation->cpus));
  job.allocation = *std::move(allocation);
  job.is_resized = true;
  job.carry_held_time(before, now);
  const bool grows = !is_nothing(job.allocation - before.allocation);
  return Plan{.change = {.put = {std::move(job)}},
              .events = {{Event::Kind::kResized, before.grant}},
              .urgency = grows ? Urgency::kClaim : Urgency::kRequest};
}

}  // namespace bindd
