#include "agent/service/arena.h"

#include <algorithm>

#include "agent/base/text.h"
#include "agent/service/naming.h"

namespace bindd {
namespace {

std::string describe(const Binding& binding) {
  if (binding.reservation) {
    return fmt::format("{} (from {})", name_of(binding), format_time(binding.reservation->from));
  }
  return name_of(binding) + (binding.ended ? " (lingering)" : "");
}

Error refuse(ErrorKind kind, const CpuSet& cpus, std::string_view why) {
  return {kind, fmt::format("CPU {} {}", cpus, why)};
}

}  // namespace

std::optional<Milliseconds> promised_end(const Ledger& ledger, const Binding& binding) {
  const Binding* parent = ledger.find(binding.parent);
  if (!parent || !parent->reservation) return binding.walltime_ends;
  return binding.walltime_ends.value_or(parent->reservation->until);
}

Arena Arena::for_job(const Site& site, const Ledger& ledger, const Binding& binding,
                     Milliseconds now) {
  Arena arena(site, ledger);
  arena.level_ = ledger.level_below(binding.parent);
  arena.held_ = ledger.held_on(arena.level_);
  if (binding.parent != kNoParent) arena.pool_ = ledger.at(binding.parent).cpus;
  if (arena.level_ != kNoParent) return arena;

  arena.held_ |= site.state().host.held;
  // A promise that is already broken counts for nothing.
  std::optional<Milliseconds> end = promised_end(ledger, binding);
  if (end <= now) end.reset();
  arena.avoid_reservations(now, end, binding.parent);
  return arena;
}

Arena Arena::for_reservation(const Site& site, const Ledger& ledger, const Reservation& period,
                             Milliseconds now) {
  Arena arena(site, ledger);
  arena.held_ = site.state().host.held;
  for (const Binding* holder : ledger.holders_on(kNoParent)) {
    const std::optional<Milliseconds> end = promised_end(ledger, *holder);
    if (!end || *end <= now || *end > period.from) arena.held_ |= holder->cpus;
  }
  arena.avoid_reservations(period.from, period.until, kNoParent);
  return arena;
}

void Arena::avoid_reservations(Milliseconds from, std::optional<Milliseconds> until,
                               GrantNumber own) {
  for (const GrantNumber grant : ledger_->reservations()) {
    const Binding& other = ledger_->at(grant);
    const Reservation& period = *other.reservation;
    if (grant == own || period.until <= from || (until && *until <= period.from)) continue;
    reservations_.push_back(&other);
    reserved_ |= other.cpus;
  }
}

Arena Arena::idle() const {
  Arena arena = *this;
  arena.held_ = level_ == kNoParent ? site_->state().host.held : CpuSet();
  return arena;
}

Arena Arena::inside(const CpuSet& cpus) const {
  Arena arena(*site_, *ledger_);
  arena.pool_ = cpus;
  return arena;
}

Scope Arena::scope() const {
  return {.pool = pool_ ? &*pool_ : nullptr, .also_busy = reserved_.empty() ? nullptr : &reserved_};
}

std::vector<const Binding*> Arena::rivals() const {
  std::vector<const Binding*> rivals = ledger_->holders_on(level_);
  std::erase_if(rivals, [&](const Binding* rival) { return !held_.intersects(rival->cpus); });
  rivals.insert(rivals.end(), reservations_.begin(), reservations_.end());
  return rivals;
}

std::vector<Holder> Arena::holders() const {
  std::vector<Holder> holders;
  for (const Binding* rival : rivals()) holders.push_back({describe(*rival), rival->cpus});
  return holders;
}

Decision Arena::place(const Request& request) const {
  return bindd::place(site_->with_held(held_), request, scope());
}

Error Arena::refusal(const Request& request, const Decision& decision) const {
  const bool never = decision.outcome == Decision::Outcome::kNever;
  return {never ? ErrorKind::kNever : ErrorKind::kBusy,
          refusal_reason(site_->with_held(held_), request, scope(), decision, holders())};
}

std::vector<ExplainedStage> Arena::explain(const Request& request) const {
  return bindd::explain(site_->with_held(held_), request, scope());
}

int Arena::available(Unit unit) const {
  const CpuSet outside = pool_ ? topology().cpus() - *pool_ : CpuSet();
  return site_->with_held(held_ | reserved_ | outside).available(unit);
}

Result<> Arena::check_free(const Binding& binding, const CpuSet& cpus) const {
  if (!topology().cpus().contains(cpus)) {
    return refuse(ErrorKind::kNever, cpus - topology().cpus(), "is not on this host");
  }
  // A scheduler that shares CPUs owns the node: its choice is recorded, and status shows the rest.
  if (!binding.ask.overlap && site_->withheld().intersects(cpus)) {
    return refuse(ErrorKind::kNever, cpus & site_->withheld(), "is offline, isolated or reserved");
  }
  return check_unheld(binding, cpus);
}

Result<> Arena::check_unheld(const Binding& binding, const CpuSet& cpus) const {
  if (pool_ && !pool_->contains(cpus)) {
    return refuse(ErrorKind::kNever, cpus - *pool_, "is outside the parent binding");
  }
  const bool shares = binding.ask.overlap;
  CpuSet nameless = held_ & cpus;
  for (const Binding* rival : rivals()) {
    nameless -= rival->cpus;
    if (!rival->cpus.intersects(cpus) || (shares && (rival->ask.cpus || rival->reservation))) {
      continue;
    }
    return refuse(ErrorKind::kBusy, cpus & rival->cpus, "is held by " + describe(*rival));
  }
  if (!nameless.empty()) return refuse(ErrorKind::kBusy, nameless, "is held");
  return Done{};
}

}  // namespace bindd
