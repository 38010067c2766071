// The waiters' places, kept in a file so that they outlast the agent. A client sends its call again
// after a restart, and gets its place back only if its user, its process and the call's id are all
// the same. The client states nothing about the place, so it cannot forge one.
//
// The file has a line of JSON for each change, and a later line replaces an earlier one. A line
// that cannot be written or read costs a waiter only its place, so no call fails for that.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "agent/api/field.h"
#include "agent/service/queue/line.h"

namespace bindd {

struct SavedPlace {
  uid_t caller = 0;
  CallId call = 0;
  bool has_left = false;
  ProcessId process;
  JobKey job;
  std::string binding;
  int slots = 1;
  bool is_resize = false;
  uid_t owner = 0;
  GrantNumber above = kNoGrant;
  Place place;
  Standing standing;
  int64_t turns = 0;  // the count of turns in the waiter's line

  // These two are not in the file.
  Ticket ticket = 0;  // 0 until the call has come back
  bool is_awaited = false;

  static void fields(auto& self, auto&& field) {
    field(always("caller"), self.caller);
    field(always("call"), self.call);
    field(if_any("left"), self.has_left);
    field(if_any("pid"), self.process.pid);
    field(if_any("pid_start"), self.process.start_time);
    field(if_any("job"), self.job.id);
    field(if_any("source"), self.job.source);
    field(if_any("binding"), self.binding);
    field(if_any("slots"), self.slots);
    field(if_any("resize"), self.is_resize);
    field(if_any("owner"), self.owner);
    field(if_any("above"), self.above);
    field(if_any("against_priority"), self.place.against_priority);
    field(if_any("arrival"), self.place.arrival);
    field(if_any("number"), self.place.number);
    field(if_any("last_grant"), self.standing.last_grant);
    field(if_any("waiting_since"), self.standing.waiting_since);
    field(if_any("turns"), self.turns);
  }
};

class SavedPlaces {
 public:
  using Key = std::pair<uid_t, CallId>;

  // Without a path, the places last only as long as the agent.
  explicit SavedPlaces(std::string path) : path_(std::move(path)) {}

  // Reads the file, and keeps the places that `is_wanted` accepts.
  void load(const std::function<bool(const SavedPlace&)>& is_wanted);
  // The place of a call that has come again, or null. No other call can take that place later.
  SavedPlace* take_back(const CallContext& context);
  SavedPlace* find(Ticket ticket);
  // Does nothing if another call has a place under the same key.
  void save(const SavedPlace& place);
  void forget(const SavedPlace& place);

  std::map<Key, SavedPlace>& all() { return places_; }
  const std::map<Key, SavedPlace>& all() const { return places_; }

 private:
  void append(const SavedPlace& place);
  void rewrite();

  std::string path_;
  std::map<Key, SavedPlace> places_;
  std::map<Ticket, Key> by_ticket_;
  size_t lines_ = 0;
};

}  // namespace bindd
