// What the queue tells of its waiters.
#include <algorithm>
#include <tuple>
#include <utility>

#include "agent/service/queue/wait_queue.h"

namespace bindd {

WaiterInfo WaitQueue::info_of(const Waiter& waiter, int place, Moment now) {
  const Holding* above = ledger_.find_holding(waiter.above);
  const Moment arrival = waiter.sent + (waiter.place->arrival - waiter.sent.since_boot);
  const ProcessId process = waiter.process.value_or(ProcessId{});
  return {.job = waiter.job.id,
          .uid = waiter.owner,
          .binding = waiter.binding,
          .slots = waiter.slots,
          .since = now.wall_at(arrival) / 1000,
          .parent = above ? above->key.id : "",
          .source = waiter.job.source,
          .place = place,
          .priority = -waiter.place->against_priority,
          .waits_for = std::string(lines_.at(waiter.above).waits_for(waiter, now)),
          .pid = process.pid,
          .pid_start = process.start_time};
}

std::vector<WaiterInfo> WaitQueue::list(Moment now) {
  std::vector<WaiterInfo> listed;
  listed.reserve(waiters_.size());
  for (auto& [above, line] : lines_) {
    int place = 0;
    for (const Waiter* waiter : line.in_order()) listed.push_back(info_of(*waiter, ++place, now));
  }
  return listed;
}

// The waiter's latest refusal may be old, since most waiters are not tried after a change.
std::string WaitQueue::reason_of(const Waiter& waiter, Moment now) {
  if (waiter.is_stopped) return std::string(kStoppedReason);
  if (!waiter.draft) return waiter.refusal.message;
  if (!lines_.at(waiter.above).is_within_limits(waiter)) {
    const Amounts held = held_by(waiter.owner, ledger_, site_.topology());
    const Result<> within =
        check_within(site_.config().user_limits, waiter.owner, held, held + *waiter.demand->size);
    if (!within) return within.error().message;
  }
  OrRefusal<Binding> draft = waiter.draft(now);
  const OrRefusal<Plan> planned =
      draft ? plan(ledger_, site_, NewBinding{*std::move(draft)}, now) : draft.error();
  if (!planned) return planned.error().message;
  const Precedence precedence = precedence_over(waiter, planned->change.put.front(), now);
  return precedence.ahead.empty() ? waiter.refusal.message : precedence.reason();
}

Result<WaiterInfo> WaitQueue::describe(const Caller& caller, const WaitingCall& call, Moment now) {
  const JobName& name = call.job;
  const auto is_named = [&](const Waiter& waiter) {
    if (call.call != 0) return waiter.call == call.call && waiter.caller == caller.uid;
    return waiter.job.id == name.id &&
           waiter.job.source == name.source.value_or(waiter.job.source) &&
           waiter.job.creator == name.creator.value_or(waiter.job.creator);
  };
  const auto remoteness = [&](const Waiter& waiter) {
    return std::tuple(waiter.job.creator != caller.uid, waiter.owner != caller.uid, *waiter.place);
  };
  Waiter* found = nullptr;
  for (auto& [ticket, waiter] : waiters_) {
    if (is_named(waiter) && (!found || remoteness(waiter) < remoteness(*found))) found = &waiter;
  }
  if (!found) return Error{ErrorKind::kNotFound, "no such job waits"};

  look_at(*found, now);
  std::string reason = reason_of(*found, now);
  const std::vector<Waiter*> line = lines_.at(found->above).in_order();
  const auto place = static_cast<int>(std::ranges::find(line, found) - line.begin()) + 1;
  WaiterInfo info = info_of(*found, place, now);
  info.reason = std::move(reason);
  return info;
}

}  // namespace bindd
