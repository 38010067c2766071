#include "agent/service/queue/restraint.h"

#include <utility>

namespace bindd {
namespace {

// Whether the plan takes what is kept. For a quantity, that is whether it leaves too little.
bool takes_kept(const Plan& planned, const Resources& kept, const Resources& free,
                const Ledger& ledger) {
  const Binding& after = planned.change.put.front();
  Resources gained = after.allocation;
  if (const Binding* before = ledger.find(after.grant)) {
    gained -= before->is_suspended() ? Resources{.memory = before->allocation.memory}
                                     : Resources(before->allocation);
  }
  return !is_nothing(contested(gained, kept, free));
}

Refusal must_wait(std::string reason) {
  return {{ErrorKind::kBusy, std::move(reason)}, Stage::kPolicy, Waiting::kMayHelp};
}

}  // namespace

bool Restraint::concerns(const Contender& contender) const {
  const bool is_contested = queue_.lines().contains(contender.above);
  return contender.privileged ? is_contested && contender.place
                              : is_contested || site_.config().user_limits.any();
}

OrRefusal<Plan> Restraint::apply(Plan planned, const Contender& contender, Moment now,
                                 const Replan& replan) {
  if (planned.change.put.empty() || is_nothing(planned.change.put.front().allocation) ||
      !binds_jobs(site_.config())) {
    return planned;
  }
  Precedence precedence;
  if (queue_.lines().contains(contender.above)) {
    precedence = queue_.precedence_over(contender, planned.change.put.front(), now);
    const Resources free = queue_.lines().at(contender.above).free(now);
    if (takes_kept(planned, precedence.kept, free, ledger_)) {
      OrRefusal<Plan> beside = replan ? replan(precedence.kept) : must_wait("");
      if (!beside || beside->change.put.empty() ||
          takes_kept(*beside, precedence.kept, free, ledger_)) {
        return must_wait(precedence.reason());
      }
      planned = *std::move(beside);
    }
  }
  if (!contender.privileged && site_.config().user_limits.any()) {
    BINDD_ASSIGN(planned, keep_within_limits(std::move(planned), precedence, replan));
  }
  if (precedence.has_turn) queue_.count_turn(contender);
  return planned;
}

// A call that comes back for its place stays a waiter, as it does when a reload lowers a limit.
OrRefusal<Done> Restraint::check_may_wait(const Waiter& newcomer, Moment now) const {
  const UserLimits& limits = site_.config().user_limits;
  if (newcomer.privileged || !limits.any() || queue_.has_waited(newcomer.ticket)) return Done{};
  OrRefusal<Binding> binding = newcomer.draft(now);
  if (!binding || lies_in_own(*binding, ledger_)) return Done{};
  const Amounts before = amounts_of(binding->allocation, site_.topology());
  const std::optional<Amounts> size = Demand::of(*std::move(binding), ledger_, site_, now).size;
  const Result<> within =
      check_within(limits, newcomer.owner, before, before + size.value_or(Amounts{}));
  if (within) return Done{};
  return Refusal{{ErrorKind::kBusy, "with this request alone, " + within.error().message},
                 Stage::kPolicy};
}

OrRefusal<Plan> Restraint::keep_within_limits(Plan planned, Precedence precedence,
                                              const Replan& replan) const {
  const UserLimits& limits = site_.config().user_limits;
  const Topology& host = site_.topology();
  const uid_t user = planned.change.put.front().owner;
  const Amounts before = held_by(user, ledger_, host);
  const Amounts promised = before + precedence.of_limits;
  // Fewer GPUs may bring other cores, so a request for all of both is cut twice.
  for (int cuts = 0;; ++cuts) {
    const Binding& binding = planned.change.put.front();
    const Amounts after = held_by(user, ledger_, host, planned.change.put);
    if (is_within(limits, promised, after + precedence.of_limits)) return planned;

    const Result<> within = check_within(limits, user, before, after);
    Refusal refusal = must_wait(within ? precedence.reason() : within.error().message);
    if (!replan || cuts == 2) return refusal;
    const Binding* resized = ledger_.find(binding.grant);
    const Amounts others = resized ? promised - amounts_of(resized->allocation, host) : promised;
    const Resources excess = excess_of(binding, limits, others, host);
    if (is_nothing(excess)) return refusal;
    OrRefusal<Plan> smaller = replan(precedence.kept += excess);
    if (!smaller || smaller->change.put.empty()) return refusal;
    planned = *std::move(smaller);
  }
}

}  // namespace bindd
