#include "agent/service/plan/pool.h"

#include "agent/ledger/invariants.h"
#include "agent/placement/devices/locality.h"
#include "agent/placement/explain/wording.h"
#include "agent/service/admit/naming.h"

namespace bindd {
namespace {

constexpr Milliseconds kForever = INT64_MAX;

// When the job has promised to be gone: by its walltime, or else at its reservation's end. A
// promise that is already broken counts for nothing.
Milliseconds promised_end(const Ledger& ledger, const Binding& binding, Moment now) {
  const Reservation* reservation = ledger.find_reservation(binding.reservation);
  Milliseconds end = reservation ? reservation->period.until : kForever;
  if (binding.walltime_ends) end = now.wall_at(*binding.walltime_ends);
  return end > now.wall ? end : kForever;
}

Error refuse(ErrorKind kind, const CpuSet& cpus, std::string_view why) {
  return {kind, fmt::format("CPU {} {}", cpus, why)};
}

}  // namespace

Pool Pool::of(const Binding& binding, const Ledger& ledger, const Site& site, Moment now) {
  Pool pool(ledger, site);
  pool.parent_ = binding.parent;
  pool.source_ = binding.key.source;
  pool.held_ = ledger.held_below(binding.parent);
  if (const Holding* above = ledger.find_holding(binding.drawn_from())) pool.limit_ = above->cpus();
  if (site.topology().gpu_count() > 0) pool.find_gpus(binding);
  if (binding.parent != kNoGrant) return pool;
  pool.held_ |= site.state().host.held;
  pool.avoid_reservations({now.wall, promised_end(ledger, binding, now)}, binding.reservation);
  return pool;
}

Pool Pool::of(const Reservation& reservation, const Ledger& ledger, const Site& site, Moment now) {
  Pool pool(ledger, site);
  pool.held_ = site.state().host.held;
  for (const Binding* job : ledger.holders_below(kNoGrant)) {
    if (promised_end(ledger, *job, now) <= reservation.period.from) continue;
    pool.held_ |= job->cpus();
    pool.gpus_.held |= pool.gpus_of(*job);
  }
  pool.gpus_.pool = site.topology().gpus();
  pool.avoid_reservations(reservation.period, kNoGrant);
  return pool;
}

void Pool::avoid_reservations(Period period, GrantNumber own) {
  for (const auto& [grant, reservation] : ledger_->reservations()) {
    if (grant == own || !reservation.period.overlaps(period)) continue;
    reservations_.push_back(&reservation);
    reserved_ |= reservation.cpus();
    gpus_.reserved |= gpus_of(reservation);
    gpus_.held |= gpus_.reserved;
  }
}

GpuSet Pool::gpus_of(const Holding& holding) const {
  return gpu_numbers(site_->topology(), holding.gpus());
}

void Pool::find_gpus(const Binding& binding) {
  const Holding* above = ledger_->find_holding(binding.drawn_from());
  gpus_.pool = above ? gpus_of(*above) : site_->topology().gpus();
  if (!binding.spec) return;
  const Spec& spec = *binding.spec;
  for (const Binding* sibling : ledger_->holders_below(parent_)) {
    if (!may_share_gpus(binding, *sibling)) gpus_.held |= gpus_of(*sibling);
  }
  if (!spec.given_gpus.empty()) {
    const GpuSet given = gpu_numbers(site_->topology(), spec.given_gpus);
    // A scheduler's job will use its GPUs, whether or not its reservation has them.
    gpus_.pool = parent_ == kNoGrant ? given : gpus_.pool & given;
  }
  // A step that asks for no GPU does not wait for one.
  if (binding.holds_given_gpus())
    gpus_.given = parent_ == kNoGrant ? gpus_.pool : gpus_.pool - gpus_.held;
  if (spec.allowed_gpus) gpus_.pool &= *spec.allowed_gpus;
}

void Pool::leave_out(const Binding& binding) {
  held_ -= binding.cpus();
  if (!ledger_->has_overlap_below(parent_)) return;
  for (const Binding* sibling : ledger_->holders_below(parent_)) {
    if (sibling->grant != binding.grant) held_ |= sibling->cpus();
  }
}

void Pool::keep_to_gpus(const GpuIds& gpus) {
  const GpuSet own = gpu_numbers(site_->topology(), gpus);
  gpus_ = {.pool = own, .given = gpus_.given & own, .held = gpus_.held - own};
}

Pool Pool::idle() const {
  Pool pool = *this;
  pool.held_ = parent_ == kNoGrant ? site_->state().host.held : CpuSet();
  pool.gpus_.held = gpus_.reserved;
  return pool;
}

Pool Pool::inside(const CpuSet& cpus) const {
  Pool pool(*ledger_, *site_);
  pool.limit_ = cpus;
  pool.gpus_ = gpus_;
  return pool;
}

Scope Pool::scope() const {
  return {.pool = limit_ ? &*limit_ : nullptr,
          .also_busy = reserved_.empty() ? nullptr : &reserved_,
          .gpu_pool = &gpus_.pool,
          .gpus_held = &gpus_.held,
          .has_gpus = !gpus_.given.empty()};
}

std::vector<Holder> Pool::holders(const std::function<bool(const Binding&)>& passes,
                                  size_t most) const {
  std::vector<Holder> holders;
  for (const GrantNumber grant : ledger_->holding_below(parent_)) {
    const Binding& job = ledger_->at(grant);
    if (!held_.intersects(job.cpus()) || !passes(job)) continue;
    holders.push_back(
        {name_of(job) + (job.is_lingering() ? " (lingering)" : ""), job.cpus(), gpus_of(job)});
    if (holders.size() == most) break;
  }
  for (const Reservation* reservation : reservations_) {
    holders.push_back(
        {fmt::format("{} (from {})", name_of(*reservation), format_time(reservation->period.from)),
         reservation->cpus(), gpus_of(*reservation)});
  }
  return holders;
}

Decision Pool::place(const Request& request) const {
  return bindd::place(site_->with_held(held_), request, scope());
}

bool Pool::has_units_for(Request request) const {
  request.strategy = Strategy::kPack;
  request.start = request.stop = 0;
  request.gpus = 0;
  request.near.clear();
  Scope any_cores = scope();
  any_cores.has_gpus = true;
  return bindd::place(site_->with_held(held_), request, any_cores).granted();
}

std::string Pool::why_refused(const Request& request, const Decision& decision) const {
  // A reason names a few and counts the rest, which must not take longer with every job.
  constexpr size_t kMostCounted = 256;
  const auto is_in_the_way = [&](const Binding& job) {
    return !request.allowed || request.allowed->intersects(job.cpus()) || !job.gpus().empty();
  };
  const bool wants_devices = request.gpus != 0 || !request.near.empty();
  return refusal_reason(site_->with_held(held_), request, scope(), decision,
                        holders(is_in_the_way, wants_devices ? SIZE_MAX : kMostCounted));
}

std::vector<ExplainedStage> Pool::explain(const Request& request) const {
  return bindd::explain(site_->with_held(held_), request, scope());
}

Result<> Pool::check_unheld(const CpuSet& cpus, const Ask& asked) const {
  if (limit_ && !limit_->contains(cpus)) {
    return refuse(ErrorKind::kNever, cpus - *limit_, "is outside the parent binding");
  }
  if (!held_.intersects(cpus) && !reserved_.intersects(cpus)) return Done{};
  const auto is_in_the_way = [&](const Binding& job) {
    const bool is_shared = asked.overlap && job.asked().cpus && job.key.source == source_;
    return !is_shared && job.cpus().intersects(cpus);
  };
  // A scheduler that shares CPUs owns the node, and no reservation overrules it.
  Pool rivals = *this;
  if (asked.overlap) rivals.reservations_.clear();
  for (const Holder& holder : rivals.holders(is_in_the_way, 1)) {
    if (holder.cpus.intersects(cpus)) {
      return refuse(ErrorKind::kBusy, cpus & holder.cpus, "is held by " + holder.name);
    }
  }
  const CpuSet nameless = (held_ & cpus) - ledger_->held_below(parent_);
  if (!nameless.empty()) return refuse(ErrorKind::kBusy, nameless, "is held");
  return Done{};
}

Result<> Pool::check_gpus_unheld(const GpuSet& gpus) const {
  const GpuSet taken = gpus & gpus_.held;
  if (taken.empty()) return Done{};
  std::vector<std::string> names;
  for (const Holder& holder : holders([](const Binding& job) { return !job.gpus().empty(); })) {
    if (holder.gpus.intersects(taken)) names.push_back(holder.name);
  }
  return Error{ErrorKind::kBusy,
               fmt::format("{} is held by {}", name_gpus(taken), join(names, ", "))};
}

Result<> Pool::check_free(const CpuSet& cpus, const Ask& asked) const {
  if (const CpuSet strange = cpus - site_->topology().cpus(); !strange.empty()) {
    return refuse(ErrorKind::kNever, strange, "is not on this host");
  }
  // A scheduler that shares CPUs owns the node: its choice is recorded, and status shows the rest.
  if (!asked.overlap && site_->withheld().intersects(cpus)) {
    return refuse(ErrorKind::kNever, cpus & site_->withheld(), "is offline, isolated or reserved");
  }
  return check_unheld(cpus, asked);
}

}  // namespace bindd
