#include "agent/service/queue/forecast.h"

#include <algorithm>
#include <memory>
#include <tuple>
#include <utility>

#include "agent/service/plan/allocate.h"

namespace bindd {
namespace {

// A search takes at most three placements for each step. A longer one gives way to a rough answer.
constexpr size_t kMostSearchSteps = 24;

Resources sum_of(Resources sum, const Resources& part) { return sum += part; }

// The union of named units, and the larger of two quantities.
void widen(Resources& kept, const Resources& more) { kept += more - kept; }

Resources part_of(const Resources& some, const Resource& resource) {
  Resources part;
  resource.add(part, some);
  return part;
}

Pool pool_if_started(Binding draft, const Ledger& ledger, const Site& site, Moment now) {
  if (const auto& walltime = draft.request().walltime; walltime && draft.grant == kNoGrant)
    draft.walltime_ends = now + *walltime;
  return Pool::of(draft, ledger, site, now);
}

// A job that has promised nothing, or has broken its promise, may end at any moment.
Milliseconds expected_end(const Binding& job) {
  const Milliseconds end = std::min(job.walltime_ends ? job.walltime_ends->since_boot : INT64_MAX,
                                    job.lifetime.expires.value_or(INT64_MAX));
  return end == INT64_MAX || job.state != BindingState::kActive ? 0 : end;
}

std::optional<Resources> resize_quietly(const Pool& pool, const Binding& job,
                                        const Ledger& ledger) {
  OrRefusal<Allocation> allocation = allocate_resized(pool, job, ledger, Reason::kUnwanted);
  if (!allocation || (job.binds_itself() && !allocation->cpus.contains(job.cpus())))
    return std::nullopt;
  return *std::move(allocation);
}

std::optional<Resources> allocate_quietly(const Pool& pool, const Binding& draft,
                                          const Ledger& ledger, const CpuSet& preferred = {}) {
  if (draft.grant != kNoGrant) return resize_quietly(pool, draft, ledger);
  Spec spec = *draft.spec;
  if (!preferred.empty()) {
    Request& request = spec.request.give(RequestKey::kPrefer);
    request.prefer = preferred;
    request.prefer_idle = false;
  }
  const Binding* parent = ledger.find(draft.parent);
  OrRefusal<Allocation> allocation =
      parent && parent->unbound && parent->cpus().empty()
          ? allocate_gpus_alone(pool, *spec.request, Reason::kUnwanted)
          : allocate(pool, spec, Reason::kUnwanted);
  return allocation ? std::optional<Resources>(*std::move(allocation)) : std::nullopt;
}

}  // namespace

Demand Demand::of(Binding draft, const Ledger& ledger, const Site& site, Moment now) {
  Spec least = quickest_to_place(*draft.spec);
  if (Request& request = least.request.give(RequestKey::kAmount); request.amount == kAll) {
    request.amount = 1;
    request.core_parts = 0;
  }
  draft.spec = std::make_shared<const Spec>(std::move(least));
  const std::optional<Resources> placed =
      allocate_quietly(pool_if_started(draft, ledger, site, now).idle(), draft, ledger);
  Demand demand{std::move(draft)};
  const Resources& own = demand.draft.allocation;
  if (!placed || (demand.draft.grant != kNoGrant && is_nothing(*placed - own))) return demand;
  demand.size = amounts_of(*placed, site.topology()) - amounts_of(own, site.topology());
  if (demand.draft.request().gpus == kAll)
    demand.size->gpus = std::min<int64_t>(demand.size->gpus, 1);
  return demand;
}

Room::Room(GrantNumber above, const Resources& kept, const Ledger& ledger, const Site& site,
           Moment now)
    : free_([&] {
        // The briefest job has the most room, since no later reservation is in its way.
        Binding brief{{.spec = std::make_shared<const Spec>()}};
        (ledger.find_reservation(above) ? brief.reservation : brief.parent) = above;
        brief.walltime_ends = now + 1;
        const Pool pool = Pool::of(brief, ledger, site, now);
        return pool.offered() - pool.taken() - kept;
      }()),
      occupancy_(site.with_held(site.topology().cpus() - free_.cpus)) {}

std::string_view Room::lack_for(const Demand& demand) const {
  const Binding& draft = demand.draft;
  // The counters know neither a scheduler's rules nor the isolated cores that a shield may take.
  if (draft.may_share() || draft.asked().cpus || draft.asked().implicit || draft.request().shield)
    return "";
  const Amounts size = demand.size.value_or(Amounts{.cores = 1});
  if (size.gpus > std::ssize(free_.gpus)) return "GPUs";
  if (size.memory > free_.memory) return "memory";
  // Each CPU of a job that is resized can complete at most one more unit.
  const bool has_units =
      units_needed(draft.request()) <= occupancy_.available(draft.request()) + draft.cpus().size();
  return size.cores == 0 || has_units ? "" : "cores";
}

// Goes through the sets of jobs whose end would let the waiter start, and keeps what the waiter
// would then take of the resources that are free now.
struct Forecast::Search {
  const Forecast& forecast;
  std::vector<const Resources*> jobs;  // what each job holds
  std::vector<Resources> held_from;    // by an index into `jobs`: what that job and the later hold
  Resources kept;
  size_t steps = 0;

  // The waiter fits beside `staying`, but not while the jobs from `next` on run too. False if the
  // search is too long.
  bool go(size_t next, const Resources& staying) {
    if (next == jobs.size()) return true;
    if (++steps > kMostSearchSteps) return false;
    if (!keep_place_beside(sum_of(staying, held_from[next + 1])) && !go(next + 1, staying))
      return false;
    const Resources with_next = sum_of(staying, *jobs[next]);
    return !forecast.place(with_next) || go(next + 1, with_next);
  }

  bool keep_place_beside(const Resources& held) {
    const Resources freed = held_from.front() - held;
    std::optional<Resources> placed = forecast.place(held, freed.cpus);
    if (!placed) return false;
    // Placement may have taken a free CPU where a freed one would do.
    CpuSet spare = forecast.idle_.offered().cpus - freed.cpus - forecast.demand_.draft.cpus();
    int lacking = placed->cpus.size() - freed.cpus.size();
    for (const int cpu : placed->cpus - freed.cpus) {
      if (lacking-- > 0) spare.erase(cpu);
    }
    if (spare.intersects(placed->cpus)) {
      if (auto thrifty = forecast.place(sum_of(held, {spare}))) placed = std::move(thrifty);
    }
    widen(kept, *placed - freed);
    return true;
  }
};

Forecast::Forecast(const Demand& demand, const Ledger& ledger, const Site& site, Moment now)
    : demand_(demand),
      ledger_(ledger),
      now_(now),
      present_(pool_if_started(demand.draft, ledger, site, now)),
      idle_(present_.idle()) {}

void Forecast::visit_jobs(
    const std::function<void(const Binding&, const Resources&)>& visit) const {
  present_.visit_rivals([&](const Holding& rival, const Resources& held) {
    if (const Binding* job = ledger_.find(rival.grant)) visit(*job, held);
    return true;
  });
}

std::optional<Resources> Forecast::place(const Resources& held, const CpuSet& preferred) const {
  Pool pool = idle_;
  pool.add_busy(held);
  std::optional<Resources> placed = allocate_quietly(pool, demand_.draft, ledger_, preferred);
  if (placed) *placed -= demand_.draft.allocation;
  return placed;
}

bool Forecast::fits_beside(const std::function<bool(const Binding&)>& stays) const {
  Resources held;
  visit_jobs([&](const Binding& job, const Resources& own) {
    if (stays(job)) held += own;
  });
  return place(held).has_value();
}

Needs Forecast::needs() const {
  if (!place({})) return {};  // its walltime may have come to reach into a reservation
  Search search{*this};
  visit_jobs([&](const Binding&, const Resources& own) { search.jobs.push_back(&own); });
  // The jobs that matter most come first, so that the search can leave out the rest.
  const Amounts size = demand_.size.value_or(Amounts{});
  std::ranges::stable_sort(search.jobs, std::greater(), [&](const Resources* job) {
    return std::tuple(size.gpus > 0 ? job->gpus.size() : 0, size.memory > 0 ? job->memory : 0,
                      job->cpus.size());
  });
  search.held_from.resize(std::min(search.jobs.size(), kMostSearchSteps) + 1);
  Resources held;
  for (size_t job = search.jobs.size(); job-- > 0;) {
    held += *search.jobs[job];
    if (job < search.held_from.size()) search.held_from[job] = held;
  }
  if (std::optional<Resources> placed = place(held))
    return {*std::move(placed), now_.since_boot, true};
  return {search.go(0, {}) ? search.kept : rough_needs(held), earliest_start()};
}

Milliseconds Forecast::earliest_start() const {
  std::vector<Milliseconds> times = {now_.since_boot};
  visit_jobs([&](const Binding& job, const Resources&) {
    if (const Milliseconds end = expected_end(job); end > now_.since_boot) times.push_back(end);
  });
  std::ranges::sort(times);
  return *std::partition_point(times.begin(), times.end() - 1, [&](Milliseconds time) {
    return !fits_beside([&](const Binding& job) { return expected_end(job) > time; });
  });
}

// The waiter keeps all of a resource that it lacks, and as much as it needs of each other one.
Resources Forecast::rough_needs(const Resources& held) const {
  Resources kept;
  for (const Resource* resource : held_resources()) {
    Resources busy = part_of(held, *resource);
    std::optional<Resources> placed = place(busy);
    if (!placed) kept += part_of(usable(), *resource);
    // Other GPUs may come free first, and they need other cores.
    for (; placed; placed = place(busy)) {
      const Resources own = part_of(*placed, *resource);
      widen(kept, own);
      const Resources devices = without_quantities(immovable(*placed)) - own - busy;
      if (is_nothing(own) || is_nothing(devices)) break;
      busy += devices;
    }
  }
  return kept;
}

// All that the waiter could be given.
Resources Forecast::usable() const {
  const Binding& draft = demand_.draft;
  const Request& request = draft.request();
  Resources usable = idle_.offered();
  if (draft.asked().cpus) {
    usable.cpus = *draft.asked().cpus;
  } else if (request.gpus == 0 && !draft.asked().implicit) {
    usable.cpus = idle_.all_units_for(request);
  } else if (request.allowed) {
    usable.cpus &= *request.allowed;
  }
  return usable;
}

}  // namespace bindd
