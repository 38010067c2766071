#include "agent/service/plan/pool.h"

#include <algorithm>
#include <utility>

#include "agent/placement/devices/locality.h"
#include "agent/placement/explain/wording.h"
#include "agent/service/admit/naming.h"
#include "agent/service/plan/shielding.h"

namespace bindd {
namespace {

constexpr Milliseconds kForever = INT64_MAX;

// When the job has promised to be gone: by its walltime, or else at its reservation's end. A
// promise that is already broken counts for nothing, and a suspended job's end keeps receding.
Milliseconds promised_end(const Ledger& ledger, const Binding& binding, Moment now) {
  const Reservation* reservation = ledger.find_reservation(binding.reservation);
  Milliseconds end = reservation ? reservation->period.until : kForever;
  if (binding.walltime_ends && !binding.is_suspended()) end = now.wall_at(*binding.walltime_ends);
  return end > now.wall ? end : kForever;
}

// "CPU 3 is held" or "CPUs 0-3 are held"
std::string state_of(const Resources& some, const Topology& host, std::string_view state) {
  const int64_t units = some.cpus.size() + std::ssize(some.gpus);
  return fmt::format("{} {} {}", describe(some, host), units > 1 ? "are" : "is", state);
}

// The part of a reservation's memory that other jobs still have, because they overran into it.
int64_t overrun_memory(const Holding& reservation, const Ledger& ledger, const Topology& host) {
  int64_t wanted = reservation.allocation.memory;
  for (const auto& [grant, job] : ledger.bindings()) {
    if (job.parent == kNoGrant && job.reservation != reservation.grant)
      wanted += job.allocation.memory;
  }
  return std::max<int64_t>(wanted - all_of(host).memory, 0);
}

}  // namespace

// The pool in placement's terms. It points into itself and into the pool.
struct Pool::PlacementScope : Scope {
  explicit PlacementScope(const Pool& from)
      : drawn(gpu_numbers(from.site().topology(), from.draw_.pool.gpus)),
        taken(gpu_numbers(from.site().topology(), from.draw_.held.gpus) |
              gpu_numbers(from.site().topology(), from.reserved_.gpus)),
        sharers(gpu_numbers(from.site().topology(), from.before_narrowing_.gpus)) {
    if (!from.is_host_) pool = &from.whole_.cpus;
    if (!from.reserved_.cpus.empty()) also_busy = &from.reserved_.cpus;
    gpu_pool = &drawn;
    gpus_held = &taken;
    gpu_sharers = &sharers;
    gpus_in_use = &from.site().gpus_in_use();
    has_gpus = !from.claim().gpus.empty();
  }
  PlacementScope(const PlacementScope&) = delete;

  GpuSet drawn;
  GpuSet taken;
  GpuSet sharers;
};

Pool Pool::of(const Binding& binding, const Ledger& ledger, const Site& site, Moment now) {
  Pool pool(ledger, site);
  const Holding* above = ledger.find_holding(binding.drawn_from());
  pool.parent_ = binding.parent;
  pool.is_host_ = !above;
  pool.whole_ = above ? Resources(above->allocation) : all_of(site.topology());
  pool.shares_cpus_ = binding.asked().overlap;
  if (binding.parent == kNoGrant) {
    // A job uses what its scheduler gave it, whether or not its reservation has that.
    pool.whole_ += binding.spec->given;
    pool.draw_.held = site.held_elsewhere();
    if (binding.request().shield) pool.draw_.held.cpus |= lent_by_others(ledger, binding);
    pool.avoid_reservations({now.wall, promised_end(ledger, binding, now)}, binding.reservation);
  }
  const Binding* known = ledger.find(binding.grant);
  if (binding.may_share() || (known && !known->is_suspended()) || !ledger.reservations().empty() ||
      !ledger.suspended_with_memory().empty()) {
    pool.rivals_.emplace();
    for (const Binding* sibling : ledger.holders_below(binding.parent)) {
      if (sibling == known) continue;
      const Resources kept = kept_from(binding, *sibling);
      // A reservation's quantities are for its own jobs, whatever the host's other jobs hold.
      const bool is_stranger = above && sibling->drawn_from() != above->grant;
      pool.add_rival(*sibling, is_stranger ? without_quantities(kept) : kept);
    }
    for (const GrantNumber grant : ledger.suspended_with_memory()) {
      const Binding& other = ledger.at(grant);
      const bool is_rival = above ? other.drawn_from() == above->grant : other.parent == kNoGrant;
      if (is_rival && &other != known) pool.add_rival(other, {.memory = other.allocation.memory});
    }
  } else {
    pool.draw_.held += ledger.resources_below(binding.parent);
  }
  if (above && binding.parent == kNoGrant && binding.request().mem_bytes > 0)
    pool.draw_.held.memory += overrun_memory(*above, ledger, site.topology());
  if (const auto& vacating = ledger.vacating(); vacating && vacating->parent == binding.parent)
    pool.draw_.held += vacating->resources;
  pool.prepare(binding);
  return pool;
}

Pool Pool::of_plain_request(const Ledger& ledger, const Site& site, Moment now) {
  return of(Binding{{.spec = std::make_shared<const Spec>()}}, ledger, site, now);
}

Pool Pool::of(const Reservation& reservation, const Ledger& ledger, const Site& site, Moment now,
              SuspendedJobs suspended) {
  Pool pool(ledger, site);
  pool.whole_ = all_of(site.topology());
  pool.draw_.held = site.held_elsewhere();
  pool.avoid_reservations(reservation.period, kNoGrant);
  pool.rivals_.emplace();
  for (const auto& [grant, job] : ledger.bindings()) {
    const bool lends = job.is_suspended() && suspended == SuspendedJobs::kLend;
    if (job.parent == kNoGrant && promised_end(ledger, job, now) > reservation.period.from)
      pool.add_rival(
          job, lends ? Resources{.memory = job.allocation.memory} : Resources(job.allocation));
  }
  pool.prepare(Binding{{.spec = reservation.spec}});
  return pool;
}

void Pool::avoid_reservations(Period period, GrantNumber own) {
  for (const auto& [grant, reservation] : ledger_->reservations()) {
    if (grant == own || !reservation.period.overlaps(period)) continue;
    reservations_.push_back(&reservation);
    reserved_ += reservation.allocation;
  }
}

void Pool::add_rival(const Binding& job, Resources in_the_way) {
  // A quantity must not count both as the job's and as its reservation's.
  if (std::ranges::count(reservations_, job.reservation, &Reservation::grant) > 0)
    in_the_way = without_quantities(in_the_way);
  draw_.held += in_the_way;
  rivals_->push_back({&job, std::move(in_the_way)});
}

void Pool::prepare(const Binding& binding) {
  draw_.pool = whole_;
  for (const Resource* resource : held_resources())
    resource->prepare(binding, site_->topology(), draw_);
  if (draw_.pool.gpus.empty()) return;
  const Topology& host = site_->topology();
  const GpuSet usable = gpu_numbers(host, draw_.pool.gpus) - site_->withheld_gpus();
  before_narrowing_.gpus = gpu_ids(host, usable);
  draw_.pool.gpus = gpu_ids(host, usable & binding.spec->visible_gpus.value_or(usable));
}

void Pool::keep_to(const Resources& own) {
  const Resources kept = immovable(own);
  draw_.pool -= immovable(draw_.pool);
  draw_.pool += kept;
  draw_.claim = draw_.claim & kept;
  draw_.held -= kept;
  reserved_ -= kept;
}

Pool Pool::idle() const {
  Pool pool = *this;
  pool.draw_.held = parent_ == kNoGrant ? site_->held_elsewhere() : Resources();
  pool.rivals_.emplace();
  return pool;
}

Pool Pool::inside(const CpuSet& cpus) const {
  Pool pool = *this;
  pool.is_host_ = false;
  pool.whole_.cpus = cpus;
  pool.draw_.held.cpus = pool.reserved_.cpus = {};
  return pool;
}

Resources Pool::taken() const {
  Resources taken = draw_.held;
  taken += reserved_;
  return taken;
}

void Pool::visit_rivals(const std::function<bool(const Holding&, const Resources&)>& visit) const {
  if (rivals_) {
    for (const Rival& rival : *rivals_) {
      if (!visit(*rival.job, rival.in_the_way)) break;
    }
  } else {
    for (const GrantNumber grant : ledger_->holding_below(parent_)) {
      if (const Binding& job = ledger_->at(grant); !visit(job, job.allocation)) break;
    }
  }
  for (const Reservation* reservation : reservations_) visit(*reservation, reservation->allocation);
}

std::string Pool::name_of_rival(const Holding& rival) const {
  if (const Binding* job = ledger_->find(rival.grant))
    return name_of(*job) + (job->is_lingering() ? " (lingering)" : "");
  const Reservation& reservation = ledger_->reservations().at(rival.grant);
  return fmt::format("{} (from {})", name_of(reservation), format_time(reservation.period.from));
}

Decision Pool::place(const Request& request) const {
  return bindd::place(site_->with_held(draw_.held.cpus), request, PlacementScope(*this));
}

bool Pool::has_units_for(Request request) const {
  request.strategy = Strategy::kPack;
  request.start = request.stop = 0;
  request.gpus = 0;
  request.near.clear();
  PlacementScope any_cores(*this);
  any_cores.has_gpus = true;
  return bindd::place(site_->with_held(draw_.held.cpus), request, any_cores).granted();
}

CpuSet Pool::all_units_for(const Request& request) const {
  return place({.unit = request.unit,
                .amount = kAll,
                .either_kind = request.either_kind,
                .filter = request.filter,
                .allowed = request.allowed})
      .cpus;
}

std::string Pool::why_refused(const Request& request, const Decision& decision) const {
  // A reason names a few and counts the rest, which must not take longer with every job.
  constexpr size_t kMostCounted = 256;
  const bool wants_devices = request.gpus != 0 || !request.near.empty();
  const CpuSet busy = taken().cpus;
  std::vector<Holder> holders;
  if (const Resources& has = site_->state().held_by_system; is_host_ && !is_nothing(has))
    holders.push_back({"the system's agent", has.cpus, gpu_numbers(site_->topology(), has.gpus)});
  visit_rivals([&](const Holding& rival, const Resources& has) {
    const CpuSet cpus = has.cpus & busy;
    if (!has.gpus.empty() || cpus.intersects(request.allowed.value_or(cpus)))
      holders.push_back({name_of_rival(rival), cpus, gpu_numbers(site_->topology(), has.gpus)});
    return wants_devices || holders.size() < kMostCounted;
  });
  return refusal_reason(site_->with_held(draw_.held.cpus), request, PlacementScope(*this), decision,
                        holders, request.gpus == 0 ? "" : name_gpu_limit(request));
}

std::string Pool::name_gpu_limit(const Request& request) const {
  const GpuSet offered = gpu_numbers(site_->topology(), draw_.pool.gpus);
  const std::string gpus = (offered.empty() ? "" : "only ") + name_gpus(offered);
  if (const Binding* parent = ledger_->find(parent_);
      parent && offered == gpu_numbers(site_->topology(), parent->gpus())) {
    return request.parent.empty()
               ? fmt::format("this command runs inside {}, which holds {}", name_of(*parent), gpus)
               : fmt::format("the parent, {}, holds {}", name_of(*parent), gpus);
  }
  if (draw_.pool.gpus.size() >= before_narrowing_.gpus.size()) return "";
  return "a variable such as CUDA_VISIBLE_DEVICES shows this command " + gpus;
}

std::vector<ExplainedStage> Pool::explain(const Request& request) const {
  return bindd::explain(site_->with_held(draw_.held.cpus), request, PlacementScope(*this));
}

Result<> Pool::check_memory(int64_t bytes) const {
  if (bytes == 0) return Done{};
  const int64_t free = (whole_ - taken()).memory;
  if (bytes <= free) return Done{};
  std::string reason = format_size(bytes) + " of memory needed, ";
  if (bytes > whole_.memory) {
    return Error{ErrorKind::kNever,
                 fmt::format("{}but {} {}", reason, is_host_ ? "the host has" : "the parent holds",
                             whole_.memory == 0 ? "none" : format_size(whole_.memory))};
  }
  reason += format_size(free) + " free";
  bool is_named = false;
  visit_rivals([&](const Holding& rival, const Resources& has) {
    if (has.memory > 0 && !std::exchange(is_named, true))
      reason += fmt::format("; {} holds {}", name_of_rival(rival), format_size(has.memory));
    return !is_named;
  });
  return Error{ErrorKind::kBusy, reason};
}

Result<> Pool::check_claim() const {
  if (is_nothing(claim())) return Done{};
  BINDD_TRY(check_memory(claim().memory));
  return check_free(claim());
}

Result<> Pool::check_unheld(const Resources& wanted) const {
  const Topology& host = site_->topology();
  if (const Resources outside = wanted - whole_; !is_host_ && !is_nothing(outside)) {
    return Error{ErrorKind::kNever, state_of(outside, host, "outside the parent binding")};
  }
  Resources in_the_way = taken();
  // A scheduler that shares CPUs owns the node, and no reservation overrules it.
  if (shares_cpus_) in_the_way.cpus = draw_.held.cpus;
  const Resources lack = contested(wanted, in_the_way, whole_);
  if (is_nothing(lack)) return Done{};
  std::string reason;
  visit_rivals([&](const Holding& rival, const Resources& has) {
    if (const Resources part = lack & has; reason.empty() && !is_nothing(part))
      reason = state_of(part, host, "held by " + name_of_rival(rival));
    return reason.empty();
  });
  return Error{ErrorKind::kBusy, reason.empty() ? state_of(lack, host, "held") : reason};
}

Result<> Pool::check_free(const Resources& wanted) const {
  const auto never = [&](const Resources& part, const char* why) {
    return Error{ErrorKind::kNever, state_of(part, site_->topology(), why)};
  };
  if (const Resources strange = wanted - all_of(site_->topology()); !is_nothing(strange))
    return never(strange, "not on this host");
  // A scheduler that shares CPUs owns the node: its choice is recorded, and status shows the rest.
  if (!shares_cpus_ && site_->withheld().intersects(wanted.cpus))
    return never({wanted.cpus & site_->withheld()}, "offline, isolated or reserved");
  return check_unheld(wanted);
}

}  // namespace bindd
