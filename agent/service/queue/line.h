// The waiters that draw from one pool: their order, and which of them are worth trying.
//
// The first waiter is that of the user whose turn it is. Any other request must leave alone what
// the first waiter needs. After each change a round goes through the waiters in order, and the
// pool's counters spare most of them a placement.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "agent/service/queue/waiter.h"

namespace bindd {

// A user's record in a line, which decides the user's turn.
struct Standing {
  GrantNumber last_grant = kNoGrant;
  int64_t waiting_since = 0;  // the line's count of turns when the user came, or last had a turn

  bool operator==(const Standing&) const = default;
};

// What a contender must respect.
struct Precedence {
  std::vector<Waiter*> ahead;  // the waiters that the contender must not delay
  Resources kept;              // the resources that are kept for those waiters
  Amounts of_limits;           // what the user's own waiter needs of user_limits
  bool has_turn = false;       // no waiter comes before the contender

  std::string reason() const;
};

class Line {
 public:
  Line(GrantNumber above, const Ledger& ledger, const Site& site);

  // `is_back` is true for a waiter that returns after a restart, or from the verifier.
  void add(Waiter& waiter, bool is_back);
  void remove(Waiter& waiter);
  bool is_empty() const { return users_.empty() && absentees_ == 0; }

  // A binding of this pool has changed.
  void note_change(const Binding& binding, bool is_new);
  // A binding of this user has changed, in any pool. Returns false if the user has no waiter here.
  bool note_holdings_of(uid_t user);
  // The pool itself has changed, so every waiter is tried again.
  void note_new_pool();
  // The waiter has stopped, has continued or is dismissed.
  void note_state(const Waiter& waiter);
  void refresh(Waiter& waiter, Moment now);
  void note_refusal(Waiter& waiter, Refusal refusal, Moment now);
  void count_turn(uid_t user);
  void make_due(Waiter& waiter) { due_.emplace(*waiter.place, &waiter); }

  bool has_work() const { return needs_round_ || !round_.empty() || !due_.empty(); }
  // Returns null once the line has no work left, and now and then so that a long round can pause.
  Waiter* next_to_try(Moment now);

  // `planned` is the binding as the contender would leave it.
  Precedence precedence_over(const Contender& contender, const Binding& planned, Moment now);
  const Resources& free(Moment now) { return room(now).free(); }
  // The waiters for which resources are kept from other waiters.
  std::vector<Ticket> holding_up() const;

  std::vector<Waiter*> in_order();
  bool is_within_limits(const Waiter& waiter, const Amounts& set_aside = {});
  std::string_view waits_for(const Waiter& waiter, Moment now);

  // After a restart, nobody is served until the line's waiters have come back.
  void await_absentees(int change);
  int64_t turns() const { return turns_; }
  Standing standing_of(uid_t user) { return standings_[user]; }
  void restore(uid_t user, Standing standing, int64_t turns);
  const Waiter* earliest_of(uid_t user) const;

 private:
  using Arrival = std::pair<Milliseconds, uint64_t>;
  // Users are ordered by how long they have been overdue, then by their share of the pool, then by
  // their last grant, and then by arrival.
  using Rank = std::tuple<int64_t, double, GrantNumber, Arrival>;

  struct Claim {
    Needs needs;
    Room rest;
  };

  struct User {
    std::map<Place, Waiter*> waiters;
    std::map<Arrival, Waiter*> by_arrival;
    // The remaining members are worked out when they are first needed.
    std::optional<Waiter*> head;     // the user's first waiter that may block others, or null
    std::optional<bool> is_blocked;  // the user's own jobs keep the head from starting
    std::optional<Amounts> held;
    bool has_resize_kept_out = false;  // the search for the head passed over a resize
  };

  // The facts that are worked out anew after each change.
  struct Outlook {
    std::optional<std::map<uid_t, double>> shares;
    std::optional<Waiter*> first;
    std::optional<Room> room;
    std::map<Ticket, Claim> claims;
  };

  void stir();
  void reconsider(User& user);
  void add_resize(GrantNumber job);
  void remove_resize(GrantNumber job);
  Rank rank_of(uid_t user, const Place& place);
  std::vector<uid_t> users_in_order();
  double share_of(uid_t user);
  bool is_limited(const Waiter& waiter) const;
  bool is_kept_out(const Waiter& waiter, Moment now) const;
  Waiter* head_of(User& user, Moment now);
  bool is_blocked(uid_t user, Moment now);
  Waiter* first(Moment now);
  const Room& room(Moment now);
  const Claim& claim_of(const Waiter& waiter, Moment now);
  Precedence waiters_ahead(const Contender& contender, Moment now);
  bool would_wait_for_ever(const Waiter& waiter, const Contender& call, GrantNumber job,
                           Moment now) const;
  bool is_worth_trying(const Waiter& waiter, Moment now);

  GrantNumber above_;
  const Ledger& ledger_;
  const Site& site_;
  std::map<uid_t, User> users_;
  std::map<uid_t, Standing> standings_;
  int64_t turns_ = 0;
  int absentees_ = 0;
  int outdated_ = 0;
  std::multiset<GrantNumber> resizes_;  // the job of each waiting resize
  Outlook outlook_;

  std::deque<Waiter*> round_;
  int64_t head_searches_ = 0;
  bool has_had_round_ = false;
  bool needs_round_ = false;      // another round, after the present one
  std::map<Place, Waiter*> due_;  // there is news for these waiters, wherever they stand
};

}  // namespace bindd
