#include "agent/service/admit/authorize.h"

#include "agent/service/admit/naming.h"

namespace bindd {
namespace {

constexpr int kMostBindingsOfAUser = 4096;
constexpr size_t kMostMebibytesOfAUser = 32;
constexpr int kDeepestNesting = 32;

Error denied(std::string message) { return {ErrorKind::kDenied, std::move(message)}; }

Result<> check_nesting(const Ledger& ledger, const JobKey& key, int64_t attempt,
                       GrantNumber parent) {
  int depth = 0;
  for (const Binding* above = ledger.find(parent); above; above = ledger.find(above->parent)) {
    if (above->key == key && attempt > above->attempt)
      return invalid(name_of(*above) + " cannot replace its ancestor");
    if (++depth >= kDeepestNesting) {
      return invalid(fmt::format("bindings nest no deeper than the limit of {}", kDeepestNesting));
    }
  }
  return Done{};
}

// A scheduler passes on what its user typed, so it lends the user none of root's rights.
Result<> check_for_owner(const Ledger& ledger, const AcquireCall& call, GrantNumber above) {
  const Reservation* reservation = ledger.find_reservation(above);
  // The scheduler has admitted the job to the reservation, and the admin named nobody else.
  if (reservation && reservation->users.empty() && reservation->key.id == call.reservation)
    return Done{};
  if (!reservation && call.source.empty()) return Done{};
  return check_may_use(ledger, {.uid = *call.uid, .privileged = false}, above);
}

}  // namespace

Result<> check_may_use(const Ledger& ledger, const Caller& caller, GrantNumber grant) {
  if (caller.privileged || is_open_to(ledger, grant, caller.uid)) return Done{};
  return denied(fmt::format("{} is not for user {}", name_of(ledger, grant), caller.uid));
}

Result<> check_may_manage(const Ledger& ledger, const Caller& caller, GrantNumber grant) {
  const uid_t creator = ledger.find_holding(grant)->key.creator;
  if (caller.privileged || creator == caller.uid) return Done{};
  return denied(fmt::format("only user {}, who created {}, may change or end it", creator,
                            name_of(ledger, grant)));
}

Result<> check_may_attach(const Ledger& ledger, const Caller& caller, GrantNumber grant,
                          const ProcessId& process, GrantNumber around) {
  if (caller.privileged || around == kNoGrant || ledger.is_within(grant, around)) return Done{};
  return denied(fmt::format("process {} runs in {}, and only root may take it out of that job",
                            process.pid, name_of(ledger, around)));
}

Result<> check_may_grow(const Ledger& ledger, const Caller& caller) {
  if (caller.privileged || ledger.footprint_of(caller.uid).variable_bytes < kMostMebibytesOfAUser
                                                                                << 20)
    return Done{};
  return denied(
      fmt::format("user {} has reached the limit of {} MiB of the agent's memory; release a job, "
                  "or ask for fewer slots",
                  caller.uid, kMostMebibytesOfAUser));
}

Result<> check_may_acquire(const Ledger& ledger, const Config& config, const Caller& caller,
                           const AcquireCall& call, GrantNumber above) {
  BINDD_TRY(check_nesting(ledger, {call.job, call.source, caller.uid}, call.attempt, above));
  const bool is_for_another = call.uid.value_or(caller.uid) != caller.uid;
  if (caller.privileged) {
    return is_for_another && above != kNoGrant ? check_for_owner(ledger, call, above) : Done{};
  }
  if (!caller.process)
    return denied(
        "the agent cannot see the calling process, which has ended or is in another pid namespace");
  if (is_for_another) return denied("-uid: only root may name another owner");
  if (call.overlap) return denied("-overlap: only root may share CPUs");
  if (ledger.footprint_of(caller.uid).bindings >= kMostBindingsOfAUser) {
    return denied(fmt::format("user {} has reached the limit of {} bindings; release a job first",
                              caller.uid, kMostBindingsOfAUser));
  }
  BINDD_TRY(check_may_grow(ledger, caller));
  if (above != kNoGrant) return check_may_use(ledger, caller, above);
  if (!config.enabled) return Done{};
  if (!config.allow_users) {
    return denied(
        "only root may take CPUs from this host; to share the host, ask its admin to set "
        "\"allow_users\": true in /etc/bindd/bindd.json");
  }
  if (call.cpus)
    return denied(
        "-cpus: only root may record the CPUs that a scheduler chose; use -allowed to choose CPUs");
  return Done{};
}

Result<> check_may_shield(const Config& config, const Caller& caller, const Binding& draft) {
  const bool raises_one = draft.request().shield && draft.parent == kNoGrant;
  if (!raises_one || caller.privileged || config.allow_shields || !config.enabled) return Done{};
  return denied(
      "-bshield: the site lets only root move other users' processes (allow_shields is off)");
}

}  // namespace bindd
