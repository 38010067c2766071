// The service's dispatch, and what it does as time passes.
#include "agent/service/service.h"

#include <algorithm>
#include <array>

#include "agent/base/text.h"
#include "agent/service/naming.h"

namespace bindd {
namespace {

void keep_earlier(std::optional<Milliseconds>& earliest, std::optional<Milliseconds> time) {
  if (time) earliest = std::min(earliest.value_or(*time), *time);
}

}  // namespace

Service::Service(Site site, ProcessTracker& tracker, Controller& controller, Store* store, Log log)
    : site_(std::move(site)),
      keeper_(site_, tracker, controller, store, std::move(log)),
      admission_(site_, keeper_) {}

void Service::recover(Now now) {
  started_ = now.since_boot;
  keeper_.recover(now);
}

void Service::change_site(Site site) {
  site_ = std::move(site);
  keeper_.enforce_all();
}

void Service::set_warning(const std::string& topic, std::string text) {
  if (text == warnings_[topic]) return;
  if (!text.empty()) keeper_.log(Severity::kWarning, text);
  warnings_[topic] = std::move(text);
  ++own_changes_;
}

// A request stays in memory and in the journal. The limit has room for a filter and two CPU lists.
Result<> Service::check_size(const Call& call) const {
  if (call.caller.privileged || (call.method != "Acquire" && call.method != "Place")) return Done{};
  const size_t limit = 8192 + size_t{12} * site_.topology().thread_count();
  if (json::serialize(call.parameters).size() <= limit) return Done{};
  return invalid(fmt::format("a user's request has the limit of {} bytes on this host", limit));
}

Outcome Service::handle(const Call& call, Now now) {
  using Method = Result<Outcome> (Service::*)(const Call&, Now);
  static constexpr std::array<std::pair<std::string_view, Method>, 12> kMethods = {{
      {"Acquire", &Service::acquire},
      {"Release", &Service::release},
      {"Attach", &Service::attach},
      {"Status", &Service::status},
      {"Place", &Service::place},
      {"Suspend", &Service::manage},
      {"Resume", &Service::manage},
      {"Repair", &Service::manage},
      {"Reconcile", &Service::reconcile},
      {"Reserve", &Service::reserve},
      {"Topology", &Service::topology},
      {"Stats", &Service::report_stats},
  }};
  for (const auto& [name, method] : kMethods) {
    if (name != call.method) continue;
    if (const Result<> small = check_size(call); !small) return to_reply(small.error());
    keeper_.reclaim_expired(now);
    Result<Outcome> outcome = (this->*method)(call, now);
    return outcome ? *std::move(outcome) : to_reply(outcome.error());
  }
  return Reply{{{"method", fmt::format("{}.{}", kInterface, call.method)}},
               "org.varlink.service.MethodNotFound"};
}

Outcome Service::grant_reply(const Binding& binding, Now now) const {
  return Reply{answers(now).grant(binding)};
}

void Service::cancel(Ticket ticket) {
  own_changes_ += waiters_.remove_if([&](const Waiter& waiter) { return waiter.ticket == ticket; });
}

void Service::announce_reservations(Now now) {
  std::erase_if(announced_, [&](GrantNumber grant) { return !ledger().find(grant); });
  for (const GrantNumber grant : ledger().reservations()) {
    const Binding& reservation = ledger().at(grant);
    if (now.wall < reservation.reservation->from || !announced_.insert(grant).second) continue;
    ++own_changes_;
    keeper_.log(Severity::kInfo, "reservation begins " + log_fields(reservation));
    for (const Binding* job : answers(now).overrunning(reservation)) {
      keeper_.log(Severity::kWarning,
                  fmt::format("overrun {}: into {}", log_fields(*job), name_of(reservation)));
    }
  }
}

Service::Replies Service::advance(Now now, const std::function<bool(Ticket)>& has_left) {
  keeper_.reclaim_expired(now);
  announce_reservations(now);
  const auto is_late = [&](const Waiter& waiter) {
    return waiter.deadline.value_or(INT64_MAX) <= now.since_boot ||
           waiter.verify_at.value_or(INT64_MAX) <= now.since_boot;
  };
  Replies replies;
  if (served_at_ == changes() && std::none_of(waiters_.begin(), waiters_.end(), is_late)) {
    return replies;
  }
  if (!waiters_.empty()) keeper_.reclaim_all();

  // Serving one waiter can free CPUs for another, so this pass may itself call for the next.
  served_at_ = changes();
  HeldUp held_up;
  for (auto waiter = waiters_.begin(); waiter != waiters_.end();) {
    if (!held_up.contains(waiter->parent) && has_left(waiter->ticket)) {
      waiter = waiters_.erase(waiter);
      ++own_changes_;
    } else if (std::optional<Reply> reply = serve(*waiter, held_up, now)) {
      replies.emplace_back(waiter->ticket, *std::move(reply));
      waiter = waiters_.erase(waiter);
      ++own_changes_;
    } else if (waiter->verify_at && (*waiter->verify_at <= now.since_boot ||
                                     waiter->releases_seen != keeper_.releases())) {
      replies.emplace_back(waiter->ticket, std::nullopt);
      waiter = waiters_.erase(waiter);
      ++own_changes_;
    } else {
      ++waiter;
    }
  }
  return replies;
}

Service::Alarms Service::alarms(Now now) const {
  Alarms alarms{.since_boot = keeper_.next_expiry()};
  if (!waiters_.empty() && served_at_ != changes()) alarms.since_boot = now.since_boot;
  for (const Waiter& waiter : waiters_) {
    keep_earlier(alarms.since_boot, waiter.deadline);
    keep_earlier(alarms.since_boot, waiter.verify_at);
  }
  for (const GrantNumber grant : ledger().reservations()) {
    const Reservation& period = *ledger().at(grant).reservation;
    const bool is_ahead = now.wall < period.from || !announced_.contains(grant);
    keep_earlier(alarms.wall, is_ahead ? period.from : period.until);
  }
  return alarms;
}

}  // namespace bindd
