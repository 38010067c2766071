// One entry of the ledger: a job's hold on CPUs, or a reservation.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/base/time_text.h"
#include "agent/model/cpu_set.h"
#include "agent/model/foothold.h"
#include "agent/model/request.h"

namespace bindd {

inline constexpr GrantNumber kNoParent = 0;
// How `unbound` begins where only the `observe` setting kept a job from a refusal.
inline constexpr std::string_view kWouldBeRefused = "observing; it would be refused: ";

// Ids are separate for each creator and source.
struct JobKey {
  std::string id;
  std::string source;
  uid_t creator = 0;

  bool operator==(const JobKey&) const = default;
};

struct Reservation {
  Milliseconds from = 0;
  Milliseconds until = 0;
  std::vector<uid_t> users;

  bool operator==(const Reservation&) const = default;
};

// What a scheduler counted for a job on this host.
struct Count {
  int cpus = 0;
  bool threads = false;  // else cores

  bool operator==(const Count&) const = default;
};

// All that a caller asked for, so that a repeated call can be told from a different one.
struct Ask {
  PartialRequest request;
  std::optional<CpuSet> cpus;  // chosen by a scheduler
  bool overlap = false;
  bool implicit = false;
  std::optional<Count> counted;

  bool operator==(const Ask&) const = default;
};

struct Binding {
  GrantNumber grant = 0;
  GrantNumber parent = kNoParent;
  JobKey key;
  uid_t owner = 0;
  int64_t attempt = 0;

  Ask ask;
  PartialRequest request;  // as site policy left it
  std::vector<std::string> changed;

  CpuSet cpus;
  std::vector<CpuSet> slots;
  std::vector<std::string> relaxed;
  std::string unbound;  // why it confines nothing, if so

  bool ends_when_empty = false;  // made by `run`
  Anchor anchor;
  std::optional<Milliseconds> ttl;
  std::optional<Milliseconds> expires;  // on the clock that counts from boot
  Milliseconds since = 0;
  std::optional<Milliseconds> walltime_ends;
  std::optional<Milliseconds> suspended_at;
  bool ended = false;  // and lingering: it stays until its processes are gone
  std::optional<Reservation> reservation;

  Enforcement enforcement = Enforcement::kNone;
  Foothold foothold;
  std::string warning;

  // A reservation only keeps others off its CPUs; its jobs hold them.
  bool holds_cpus() const { return !suspended_at && !reservation; }
  bool is_bound() const { return unbound.empty() && !cpus.empty(); }
};

}  // namespace bindd
