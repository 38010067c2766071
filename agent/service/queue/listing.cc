#include "agent/service/queue/listing.h"

#include <algorithm>
#include <tuple>

namespace bindd {
namespace {

// So many waiters take well under a millisecond to describe.
constexpr size_t kWaitersDescribedAtOnce = 128;

}  // namespace

WaiterInfo WaiterLister::info_of(const Waiter& waiter, Moment now) {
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
          .priority = -waiter.place->against_priority,
          .waits_for = std::string(queue_.lines().at(waiter.above).waits_for(waiter, now)),
          .pid = process.pid,
          .pid_start = process.start_time};
}

std::vector<std::pair<JobKey, WaiterInfo>> WaiterLister::list_absentees(Moment now) {
  std::vector<std::pair<JobKey, WaiterInfo>> listed;
  std::map<GrantNumber, int> last_places;
  for (const SavedPlace* saved : queue_.stopped_absentees()) {
    const auto [last_place, is_new] = last_places.try_emplace(saved->above);
    if (is_new && queue_.lines().contains(saved->above))
      last_place->second = static_cast<int>(queue_.lines().at(saved->above).in_order().size());
    const Holding* above = ledger_.find_holding(saved->above);
    const Moment arrival = now + (saved->place.arrival - now.since_boot);
    listed.emplace_back(saved->job, WaiterInfo{.job = saved->job.id,
                                               .uid = saved->owner,
                                               .binding = saved->binding,
                                               .slots = saved->slots,
                                               .since = now.wall_at(arrival) / 1000,
                                               .parent = above ? above->key.id : "",
                                               .source = saved->job.source,
                                               .place = ++last_place->second,
                                               .priority = -saved->place.against_priority,
                                               .waits_for = "SIGCONT",
                                               .pid = saved->process.pid,
                                               .pid_start = saved->process.start_time});
  }
  return listed;
}

bool WaiterLister::prepare(Moment now, const HasTime& has_time) {
  const std::map<Ticket, Waiter>& waiters = queue_.waiters();
  if (waiters.size() <= kWaitersDescribedAtOnce) return true;
  auto next = prepared_.empty() ? waiters.begin() : waiters.upper_bound(prepared_.rbegin()->first);
  for (size_t described = 1; next != waiters.end(); ++next, ++described) {
    if (described % kWaitersDescribedAtOnce == 0 && !has_time()) return false;
    prepared_.emplace_hint(prepared_.end(), next->first, info_of(next->second, now));
  }
  return true;
}

// Who waits, and in which order, is of this moment. So is what the first waiters wait for.
std::vector<WaiterInfo> WaiterLister::list(Moment now) {
  std::vector<WaiterInfo> listed;
  listed.reserve(queue_.waiters().size());
  for (auto& [above, line] : queue_.lines()) {
    int place = 0;
    for (const Waiter* waiter : line.in_order()) {
      const auto prepared = prepared_.extract(waiter->ticket);
      const bool is_ready = prepared && listed.size() >= kWaitersDescribedAtOnce;
      listed.push_back(is_ready ? std::move(prepared.mapped()) : info_of(*waiter, now));
      listed.back().place = ++place;
    }
  }
  prepared_.clear();
  for (auto& [job, info] : list_absentees(now)) listed.push_back(std::move(info));
  return listed;
}

// The waiter's latest refusal may be old, since most waiters are not tried after a change.
std::string WaiterLister::reason_of(const Waiter& waiter, Moment now) {
  if (waiter.is_stopped) return std::string(kStoppedReason);
  if (waiter.resized != kNoGrant) return waiter.refusal.message;
  if (!queue_.lines().at(waiter.above).is_within_limits(waiter)) {
    const Amounts held = held_by(waiter.owner, ledger_, site_.topology());
    const Result<> within =
        check_within(site_.config().user_limits, waiter.owner, held, held + *waiter.demand->size);
    if (!within) return within.error().message;
  }
  OrRefusal<Binding> draft = waiter.draft(now);
  const OrRefusal<Plan> planned =
      draft ? plan(ledger_, site_, NewBinding{*std::move(draft)}, now) : draft.error();
  if (!planned) return planned.error().message;
  const Precedence precedence = queue_.precedence_over(waiter, planned->change.put.front(), now);
  return precedence.ahead.empty() ? waiter.refusal.message : precedence.reason();
}

Result<WaiterInfo> WaiterLister::describe(const Caller& caller, const WaitingCall& call,
                                          Moment now) {
  const JobName& name = call.job;
  const auto has_name = [&](const JobKey& job) {
    return job.id == name.id && job.source == name.source.value_or(job.source) &&
           job.creator == name.creator.value_or(job.creator);
  };
  const auto is_named = [&](const Waiter& waiter) {
    if (call.call != 0) return waiter.call == call.call && waiter.caller == caller.uid;
    return has_name(waiter.job);
  };
  const auto remoteness = [&](const Waiter& waiter) {
    return std::tuple(waiter.job.creator != caller.uid, waiter.owner != caller.uid, *waiter.place);
  };
  Waiter* found = nullptr;
  for (auto& [ticket, waiter] : queue_.waiters()) {
    if (is_named(waiter) && (!found || remoteness(waiter) < remoteness(*found))) found = &waiter;
  }
  if (!found) {
    for (auto& [job, info] : list_absentees(now)) {
      if (call.call != 0 || !has_name(job)) continue;
      info.reason = kStoppedReason;
      return std::move(info);
    }
    return Error{ErrorKind::kNotFound, "no such job waits"};
  }

  queue_.look_at(*found, now);
  std::string reason = reason_of(*found, now);
  const std::vector<Waiter*> line = queue_.lines().at(found->above).in_order();
  WaiterInfo info = info_of(*found, now);
  info.place = static_cast<int>(std::ranges::find(line, found) - line.begin()) + 1;
  info.reason = std::move(reason);
  return info;
}

}  // namespace bindd
