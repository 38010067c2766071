#include "agent/service/report/event_log.h"

#include "agent/service/admit/naming.h"
#include "agent/service/report/answers.h"

namespace bindd {
namespace {

std::string cause_in_words(const Event& event) {
  switch (event.cause) {
    case EndCause::kReleased:
      return "user " + std::to_string(event.released_by) + " released it";
    case EndCause::kParentEnded:
      return "its parent ended";
    case EndCause::kLastProcessEnded:
      return "its last process ended";
    case EndCause::kAnchorGone:
      return "its anchor is gone";
    case EndCause::kTtlRanOut:
      return "its ttl ran out";
    case EndCause::kReplaced:
      return "a later attempt replaces it";
    case EndCause::kNotListed:
      return "its scheduler no longer lists it";
    case EndCause::kSuperseded:
      return "a later grant took its place";
    case EndCause::kPeriodOver:
      break;
  }
  return "the reservation is over";
}

}  // namespace

void EventLog::log_ending(const Event& event, const Holding& holding) const {
  std::string line = "released " + log_fields(holding) + ": " + cause_in_words(event);
  if (event.kind == Event::Kind::kEndedAndLingers)
    line += "; its CPUs linger while it has processes";
  log_(Severity::kInfo, line);
}

void EventLog::on_binding(const Event& event, const Binding& binding) {
  switch (event.kind) {
    case Event::Kind::kGranted:
      return log_(Severity::kInfo,
                  "granted " + log_fields(binding) +
                      (binding.unbound ? ", unbound: " + binding.unbound.to_string() : ""));
    case Event::Kind::kSuspended:
      return log_(Severity::kInfo, "suspended " + log_fields(binding));
    case Event::Kind::kResumed:
      return log_(Severity::kInfo, "resumed " + log_fields(binding));
    case Event::Kind::kResized:
      return log_(Severity::kInfo, "resized " + log_fields(binding));
    case Event::Kind::kEnded:
    case Event::Kind::kEndedAndLingers:
      return log_ending(event, binding);
    case Event::Kind::kEvicted:
      return log_(Severity::kInfo, "freed the CPUs of " + log_fields(binding));
    case Event::Kind::kFreed:
      return log_(Severity::kInfo,
                  fmt::format("freed {}: the job lingers no longer", log_fields(binding)));
    case Event::Kind::kBegan:
    case Event::Kind::kProcessesChanged:
      return;
  }
}

void EventLog::on_reservation(const Event& event, const Reservation& reservation) {
  if (event.is_ending()) return log_ending(event, reservation);
  if (event.kind == Event::Kind::kGranted) {
    return log_(
        Severity::kInfo,
        fmt::format("reserved {} from {} until {}", log_fields(reservation),
                    format_time(reservation.period.from), format_time(reservation.period.until)));
  }
  log_(Severity::kInfo, "reservation begins " + log_fields(reservation));
  for (const Binding* job : overrunning(ledger_, reservation)) {
    log_(Severity::kWarning,
         fmt::format("overrun {}: into {}", log_fields(*job), name_of(reservation)));
  }
}

void EventLog::on_refusal(const JobKey& job, uid_t owner, const Refusal& refusal) {
  log_(Severity::kInfo,
       fmt::format("refused {}: {}: {}", log_fields(job, owner, {}),
                   refusal.is_refusal() ? Failure::of(refusal).refused : "error", refusal.message));
}

}  // namespace bindd
