#include "agent/service/queue/line.h"

#include <algorithm>
#include <ranges>

#include "agent/base/text.h"

namespace bindd {
namespace {

// A user is overdue, and goes first whatever the user holds, once the others have had this many
// turns for each user in the line.
constexpr int64_t kTurnsOfPatience = 8;
// The search for a user's head gives up after so many placements.
constexpr int kMostKeptOut = 8;
constexpr int kMostSkippedAtOnce = 256;
// The search for a user's head takes as long as skipping this many waiters.
constexpr int kSkipsInASearch = 64;

// Nothing that the pool's jobs do can help such a waiter.
bool is_asleep(const Waiter& waiter) {
  return waiter.refusal.waiting == Waiting::kOnPool ||
         waiter.refusal.waiting == Waiting::kOnVerifier;
}

bool is_resize_of_inactive_job(const Waiter& waiter, const Ledger& ledger) {
  const Binding* job = ledger.find(waiter.resized);
  return waiter.resized != kNoGrant && (!job || job->state != BindingState::kActive);
}

bool ends_in_time(const Binding& job, const Needs& needs, Moment now) {
  if (!job.walltime_ends || job.walltime_ends->since_boot <= now.since_boot) return false;
  return job.walltime_ends->since_boot <= needs.start;
}

}  // namespace

std::string Precedence::reason() const {
  if (ahead.empty())
    return "earlier requests are waiting, and the agent is about to try them again";
  return fmt::format("job {} of user {} is ahead in the queue, and this request could delay it",
                     printable(ahead.front()->job.id), ahead.front()->owner);
}

Line::Line(GrantNumber above, const Ledger& ledger, const Site& site)
    : above_(above), ledger_(ledger), site_(site) {
  for (const Binding* job : ledger.holders_below(ledger.find(above) ? above : kNoGrant))
    standings_[job->owner].last_grant = job->grant;
}

void Line::add(Waiter& waiter, bool is_back) {
  const Place& place = *waiter.place;
  const auto [entry, is_new] = users_.try_emplace(waiter.owner);
  User& user = entry->second;
  if (is_new && !is_back) standings_[waiter.owner].waiting_since = turns_;
  waiter.next_grant = ledger_.next_grant();
  user.waiters.emplace(place, &waiter);
  user.by_arrival.emplace(Arrival(place.arrival, place.number), &waiter);
  if (waiter.resized != kNoGrant) add_resize(waiter.resized);
  // Only a waiter that becomes its user's head changes anything for the others.
  if (!waiter.demand || !waiter.demand->size) return;
  if (!user.head || !*user.head || place < *(*user.head)->place) reconsider(user);
}

void Line::remove(Waiter& waiter) {
  const Place& place = *waiter.place;
  User& user = users_.at(waiter.owner);
  user.waiters.erase(place);
  user.by_arrival.erase({place.arrival, place.number});
  if (waiter.resized != kNoGrant) remove_resize(waiter.resized);
  outlook_.claims.erase(waiter.ticket);
  outdated_ -= waiter.is_outdated ? 1 : 0;
  due_.erase(place);
  std::erase(round_, &waiter);
  if (const Waiter* head = user.head.value_or(nullptr); !head || head == &waiter) reconsider(user);
  if (user.waiters.empty()) users_.erase(waiter.owner);
}

// A round that is under way ends first. Otherwise a stream of changes would starve the line's end.
void Line::stir() {
  outlook_ = {};
  needs_round_ = true;
}

void Line::reconsider(User& user) {
  user.head.reset();
  user.is_blocked.reset();
  stir();
}

// One more job that stays can only keep out a resize that is a head.
void Line::add_resize(GrantNumber job) {
  resizes_.insert(job);
  if (resizes_.count(job) > 1) return;
  for (auto& [uid, user] : users_) {
    const Waiter* head = user.head.value_or(nullptr);
    if (head && head->resized != kNoGrant) reconsider(user);
  }
  stir();
}

// One job fewer that stays can only let in a resize that was kept out.
void Line::remove_resize(GrantNumber job) {
  resizes_.erase(resizes_.find(job));
  if (resizes_.contains(job)) return;
  for (auto& [uid, user] : users_) {
    if (user.has_resize_kept_out) reconsider(user);
  }
  stir();
}

void Line::note_change(const Binding& binding, bool is_new) {
  if (is_new && binding.drawn_from() == above_)
    standings_[binding.owner].last_grant = binding.grant;
  if (const auto user = users_.find(binding.owner); user != users_.end()) reconsider(user->second);
  stir();
}

bool Line::note_holdings_of(uid_t user) {
  const auto found = users_.find(user);
  if (found == users_.end()) return false;
  found->second.held.reset();
  reconsider(found->second);
  return true;
}

void Line::note_new_pool() {
  outdated_ = 0;
  for (auto& [uid, user] : users_) {
    for (const auto& [place, waiter] : user.waiters) waiter->is_outdated = true;
    outdated_ += static_cast<int>(user.waiters.size());
    user.held.reset();
    reconsider(user);
  }
  stir();
}

void Line::note_state(const Waiter& waiter) { reconsider(users_.at(waiter.owner)); }

void Line::refresh(Waiter& waiter, Moment now) {
  outdated_ -= std::exchange(waiter.is_outdated, false) ? 1 : 0;
  waiter.has_job_changed = false;
  waiter.demand.reset();
  if (OrRefusal<Binding> draft = waiter.draft(now))
    waiter.demand = Demand::of(*std::move(draft), ledger_, site_, now);
  const auto user = users_.find(waiter.owner);
  if (user == users_.end()) return;
  const Waiter* head = user->second.head.value_or(nullptr);
  if (!head || *waiter.place <= *head->place) reconsider(user->second);
}

void Line::note_refusal(Waiter& waiter, Refusal refusal, Moment now) {
  User& user = users_.at(waiter.owner);
  const bool was_asleep = is_asleep(waiter);
  waiter.refusal = std::move(refusal);
  if (is_asleep(waiter) != was_asleep) reconsider(user);
  // A forecast knows only the pool. If something else refuses a waiter that fits, such as a parent
  // that is suspended, then keeping resources for that waiter would leave them idle for ever.
  if (absentees_ > 0 || first(now) != &waiter || !claim_of(waiter, now).needs.is_met) return;
  user.is_blocked = true;
  stir();
}

void Line::count_turn(uid_t user) {
  standings_[user].waiting_since = ++turns_;
  round_.clear();
  stir();
}

void Line::await_absentees(int change) {
  absentees_ += change;
  stir();
}

void Line::restore(uid_t user, Standing standing, int64_t turns) {
  turns_ = std::max(turns_, turns);
  // Each of the user's waiters brings the standing of the time when its place was last saved.
  Standing& known = standings_[user];
  known.last_grant = std::max(known.last_grant, standing.last_grant);
  known.waiting_since = std::max(known.waiting_since, standing.waiting_since);
  stir();
}

const Waiter* Line::earliest_of(uid_t user) const {
  const auto found = users_.find(user);
  return found == users_.end() ? nullptr : found->second.by_arrival.begin()->second;
}

// The largest part that the user holds of any one resource of the pool.
double Line::share_of(uid_t user) {
  if (!outlook_.shares) {
    std::map<uid_t, Resources> held;
    for (const Binding* job : ledger_.holders_below(ledger_.find(above_) ? above_ : kNoGrant)) {
      if (job->drawn_from() == above_) held[job->owner] += job->allocation;
    }
    const Holding* pool = ledger_.find_holding(above_);
    const Resources whole = pool ? Resources(pool->allocation) : all_of(site_.topology());
    const auto part = [](auto some, auto all) {
      return all == 0 ? 0 : static_cast<double>(some) / static_cast<double>(all);
    };
    outlook_.shares.emplace();
    for (const auto& [owner, own] : held) {
      (*outlook_.shares)[owner] =
          std::max({part(own.cpus.size(), whole.cpus.size()),
                    part(own.gpus.size(), whole.gpus.size()), part(own.memory, whole.memory)});
    }
  }
  return (*outlook_.shares)[user];
}

// `place` counts only for a user who has no waiter yet.
Line::Rank Line::rank_of(uid_t user, const Place& place) {
  const Standing& standing = standings_[user];
  const auto found = users_.find(user);
  if (found == users_.end())
    return {INT64_MAX, share_of(user), standing.last_grant, {place.arrival, place.number}};
  const bool is_overdue = turns_ - standing.waiting_since >= kTurnsOfPatience * std::ssize(users_);
  return {is_overdue ? standing.waiting_since : INT64_MAX, share_of(user), standing.last_grant,
          found->second.by_arrival.begin()->first};
}

std::vector<uid_t> Line::users_in_order() {
  if (users_.size() == 1) return {users_.begin()->first};
  std::map<Rank, uid_t> ranked;
  for (const auto& [uid, user] : users_) ranked.emplace(rank_of(uid, {}), uid);
  std::vector<uid_t> users;
  users.reserve(ranked.size());
  for (const auto& [rank, uid] : ranked) users.push_back(uid);
  return users;
}

// Each user's first waiter, then each user's second, and so on.
std::vector<Waiter*> Line::in_order() {
  std::vector<std::ranges::subrange<std::map<Place, Waiter*>::iterator>> left;
  for (const uid_t user : users_in_order()) {
    std::map<Place, Waiter*>& own = users_.at(user).waiters;
    left.emplace_back(own.begin(), own.end());
  }
  std::vector<Waiter*> waiters;
  while (!left.empty()) {
    for (auto& own : left) {
      waiters.push_back(own.begin()->second);
      own.advance(1);
    }
    std::erase_if(left, [](const auto& own) { return own.empty(); });
  }
  return waiters;
}

// Jobs that the user had before the waiter came may run for weeks, so a waiter that those jobs keep
// out holds up nobody. Root's waiters keep their order, since most of root's jobs are other
// people's. Two resizes may wait for each other for ever, so a resize counts on no other's end.
bool Line::is_kept_out(const Waiter& waiter, Moment now) const {
  const bool is_roots = waiter.privileged && waiter.caller == waiter.owner;
  const bool is_resize = waiter.resized != kNoGrant;
  if (is_roots && !is_resize) return false;
  const UserLimits& limits = site_.config().user_limits;
  if (is_limited(waiter)) {
    const Amounts held = held_by(waiter.owner, ledger_, site_.topology(), {}, waiter.next_grant);
    if (!is_within(limits, held, held + *waiter.demand->size)) return true;
  }
  return !Forecast(*waiter.demand, ledger_, site_, now).fits_beside([&](const Binding& job) {
    return (!is_roots && job.owner == waiter.owner && job.grant < waiter.next_grant) ||
           (is_resize && resizes_.contains(job.grant));
  });
}

Waiter* Line::head_of(User& user, Moment now) {
  if (user.head) return *user.head;
  ++head_searches_;
  int kept_out = 0;
  user.has_resize_kept_out = false;
  for (const auto& [place, waiter] : user.waiters) {
    if (waiter->is_stopped || waiter->dismissal || is_asleep(*waiter)) continue;
    if (!waiter->demand || !waiter->demand->size || is_resize_of_inactive_job(*waiter, ledger_))
      continue;
    if (is_limited(*waiter) && !is_within(site_.config().user_limits, {}, *waiter->demand->size))
      continue;
    if (!is_kept_out(*waiter, now)) return user.head.emplace(waiter);
    user.has_resize_kept_out |= waiter->resized != kNoGrant;
    if (++kept_out == kMostKeptOut) break;
  }
  return user.head.emplace(nullptr);
}

bool Line::is_limited(const Waiter& waiter) const {
  return site_.config().user_limits.any() && !waiter.privileged && waiter.demand &&
         waiter.demand->size && !lies_in_own(waiter.demand->draft, ledger_);
}

bool Line::is_within_limits(const Waiter& waiter, const Amounts& set_aside) {
  if (!is_limited(waiter)) return true;
  const UserLimits& limits = site_.config().user_limits;
  std::optional<Amounts>& held = users_.at(waiter.owner).held;
  if (!held) held = held_by(waiter.owner, ledger_, site_.topology());
  return is_within(limits, *held + set_aside, *held + set_aside + *waiter.demand->size);
}

bool Line::is_blocked(uid_t user, Moment now) {
  std::optional<bool>& is_blocked = users_.at(user).is_blocked;
  if (!is_blocked) {
    const Waiter& head = *head_of(users_.at(user), now);
    is_blocked = !is_within_limits(head) ||
                 !Forecast(*head.demand, ledger_, site_, now).fits_beside([&](const Binding& job) {
                   return job.owner == user;
                 });
  }
  return *is_blocked;
}

Waiter* Line::first(Moment now) {
  if (outlook_.first) return *outlook_.first;
  for (const uid_t user : users_in_order()) {
    Waiter* head = head_of(users_.at(user), now);
    if (head && !is_blocked(user, now)) return outlook_.first.emplace(head);
  }
  return outlook_.first.emplace(nullptr);
}

const Room& Line::room(Moment now) {
  if (!outlook_.room) outlook_.room.emplace(above_, Resources(), ledger_, site_, now);
  return *outlook_.room;
}

const Line::Claim& Line::claim_of(const Waiter& waiter, Moment now) {
  if (const auto known = outlook_.claims.find(waiter.ticket); known != outlook_.claims.end())
    return known->second;
  Needs needs = Forecast(*waiter.demand, ledger_, site_, now).needs();
  // The first waiter is about to start. Who may pass the next one is decided after that.
  if (needs.is_met && &waiter == first(now)) needs.kept = free(now);
  Room rest(above_, needs.kept, ledger_, site_, now);
  return outlook_.claims.emplace(waiter.ticket, Claim{std::move(needs), std::move(rest)})
      .first->second;
}

// A head that its user's later jobs block holds up no other user. It holds up that user's later
// waiters, or a stream of those would block it for ever.
Precedence Line::waiters_ahead(const Contender& contender, Moment now) {
  const std::optional<Place>& place = contender.place;
  const auto user = users_.find(contender.owner);
  Waiter* own = user == users_.end() ? nullptr : head_of(user->second, now);
  const bool is_behind_own = own && (!place || *own->place < *place);
  Waiter* leader = first(now);
  Precedence precedence;
  precedence.has_turn = place && !is_behind_own &&
                        (!leader || leader->owner == contender.owner ||
                         rank_of(contender.owner, *place) < rank_of(leader->owner, *leader->place));
  if (leader && !precedence.has_turn) precedence.ahead.push_back(leader);
  if (is_behind_own && own != leader && place && is_blocked(contender.owner, now))
    precedence.ahead.push_back(own);
  if (own && std::ranges::count(precedence.ahead, own) > 0 && !own->privileged)
    precedence.of_limits = *own->demand->size;
  return precedence;
}

// A job may be unable to end before it has resumed, or has got its new size. If a waiter needs such
// jobs to end, then holding up the call of `job` would make each wait for the other.
bool Line::would_wait_for_ever(const Waiter& waiter, const Contender& call, GrantNumber job,
                               Moment now) const {
  return !Forecast(*waiter.demand, ledger_, site_, now).fits_beside([&](const Binding& other) {
    return other.grant == job || other.is_suspended() ||
           (call.place && resizes_.contains(other.grant));
  });
}

Precedence Line::precedence_over(const Contender& contender, const Binding& planned, Moment now) {
  const bool is_in_line = contender.place && users_.contains(contender.owner) &&
                          users_.at(contender.owner).waiters.contains(*contender.place);
  if (absentees_ > 0 || (outdated_ > 0 && !is_in_line)) return {.kept = free(now)};
  Precedence precedence = waiters_ahead(contender, now);
  const Binding* job = ledger_.find(planned.grant);
  if (job && !job->is_suspended()) precedence.of_limits = {};
  std::erase_if(precedence.ahead, [&](const Waiter* waiter) {
    if (job && (waiter->resized == planned.grant ||
                would_wait_for_ever(*waiter, contender, planned.grant, now))) {
      return true;
    }
    const Needs& needs = claim_of(*waiter, now).needs;
    if (ends_in_time(planned, needs, now)) return true;
    precedence.kept += needs.kept - without_quantities(precedence.kept);
    return false;
  });
  return precedence;
}

std::vector<Ticket> Line::holding_up() const {
  std::vector<Ticket> tickets;
  if (users_.size() == 1 && users_.begin()->second.waiters.size() == 1) return tickets;
  for (const auto& [ticket, claim] : outlook_.claims) tickets.push_back(ticket);
  return tickets;
}

// It makes no forecast for the user's own head, so that a round's steps stay short.
bool Line::is_worth_trying(const Waiter& waiter, Moment now) {
  if (waiter.is_outdated) return true;
  if (waiter.is_stopped || is_asleep(waiter) || absentees_ > 0) return false;
  if (!waiter.demand) return true;
  const Demand& demand = *waiter.demand;
  if (!room(now).lack_for(demand).empty() || !is_within_limits(waiter)) return false;
  if (waiter.resized != kNoGrant) return true;  // It may pass a waiter that needs its job to end.

  const Precedence precedence = waiters_ahead(waiter, now);
  const std::optional<Milliseconds>& walltime = demand.draft.request().walltime;
  return is_within_limits(waiter, precedence.of_limits) &&
         std::ranges::all_of(precedence.ahead, [&](const Waiter* ahead) {
           if (!outlook_.claims.contains(ahead->ticket) && ahead != first(now)) return true;
           const Claim& claim = claim_of(*ahead, now);
           return (walltime && now.since_boot + *walltime <= claim.needs.start) ||
                  claim.rest.lack_for(demand).empty();
         });
}

// A round goes before the waiters that are due, so that a waiter whose time is up still gets what
// has come free. The next round goes after them.
Waiter* Line::next_to_try(Moment now) {
  while (true) {
    const int64_t searched = head_searches_;
    for (int skipped = 0; !round_.empty(); ++skipped) {
      if (skipped + (head_searches_ - searched) * kSkipsInASearch >= kMostSkippedAtOnce)
        return nullptr;
      Waiter* waiter = round_.front();
      round_.pop_front();
      if (is_worth_trying(*waiter, now)) return waiter;
    }
    if (!due_.empty() && (!needs_round_ || has_had_round_))
      return due_.extract(due_.begin()).mapped();
    has_had_round_ = std::exchange(needs_round_, false);
    if (!has_had_round_) return nullptr;
    outlook_ = {};  // a query during a commit may have seen a grant that was then undone
    const std::vector<Waiter*> waiters = in_order();
    round_.assign(waiters.begin(), waiters.end());
  }
}

std::string_view Line::waits_for(const Waiter& waiter, Moment now) {
  if (waiter.is_stopped) return "SIGCONT";
  if (waiter.refusal.waiting == Waiting::kOnVerifier) return "the verifier";
  if (waiter.resized != kNoGrant) return "a new size";
  const Binding* parent = ledger_.find(above_);
  const Reservation* reservation = ledger_.find_reservation(above_);
  if ((parent && parent->is_suspended()) || (reservation && !reservation->has_begun(now)))
    return "its parent";
  if (is_asleep(waiter)) return parent ? "its parent" : "a reservation";
  if (!is_within_limits(waiter)) return "user_limits";
  if (!waiter.demand) return "cores";
  if (const std::string_view lack = room(now).lack_for(*waiter.demand); !lack.empty()) return lack;
  const bool has_turn = waiters_ahead(waiter, now).ahead.empty() && absentees_ == 0;
  return has_turn ? "cores" : "its turn";
}

}  // namespace bindd
