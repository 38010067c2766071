// A job's hold on resources.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/api/answers.h"
#include "agent/ledger/holding.h"
#include "agent/model/process_id.h"

namespace bindd {

enum class BindingState {
  kActive,
  kSuspended,            // A Suspend of this binding made it lend its CPUs out.
  kSuspendedWithParent,  // It was suspended with its parent, and must resume with its parent.
  kLingering,            // It has ended, and stays until its processes are gone.
};
constexpr auto names_of(BindingState) {
  return std::to_array<std::string_view>(
      {"active", "suspended", "suspended_with_parent", "lingering"});
}

// Why a binding confines nothing.
struct Unbound {
  UnboundCause cause = UnboundCause::kNone;
  std::string refusal;  // the refusal that the job was spared, if any

  explicit operator bool() const { return cause != UnboundCause::kNone; }
  bool operator==(const Unbound&) const = default;

  std::string to_string() const;
};

// What ends a binding, besides a call.
struct Lifetime {
  bool ends_when_empty = false;  // made by `run`
  CpuSet awaited;  // the slots whose ranks are yet to come; the last rank sets ends_when_empty
  Anchor anchor;
  std::optional<Milliseconds> ttl;
  std::optional<Milliseconds> expires;  // on the clock that counts from boot

  void note_arrival(int slot) {
    awaited.erase(slot);
    ends_when_empty = awaited.empty();
  }
};

// How a binding's processes are confined, and how they are found again after a restart.
struct Presence {
  Enforcement enforcement = Enforcement::kNone;
  std::string warning;  // why the enforcement is weaker than a cgroup
  CgroupRecord cgroup;
  std::vector<ProcessId> processes;
  // Until a move is complete, the processes may still be on these earlier CPUs and slots.
  CpuSet moving_from;
  std::vector<Resources> moving_from_slots;
  bool denies_gpus = false;  // the kernel keeps the processes from other jobs' GPUs

  bool operator==(const Presence&) const = default;
};

struct Binding : Holding {
  GrantNumber parent = kNoGrant;
  GrantNumber reservation = kNoGrant;  // set only for a binding without a parent
  int64_t attempt = 0;
  Unbound unbound;
  Lifetime lifetime;
  std::optional<Moment> walltime_ends;
  BindingState state = BindingState::kActive;
  Moment suspended_at;
  int64_t suspension = 0;  // orders suspensions, since two may fall in one tick of the clock
  Presence presence;
  Origin origin;
  bool is_resized = false;
  Milliseconds queued = 0;
  Milliseconds held_time_offset = 0;  // corrects held_time() for earlier sizes and suspensions

  GrantNumber drawn_from() const { return parent != kNoGrant ? parent : reservation; }
  bool is_lingering() const { return state == BindingState::kLingering; }
  bool is_suspended() const { return state != BindingState::kActive && !is_lingering(); }
  // A step that asks for GPUs takes only those of its scheduler's choice that it needs.
  bool holds_given() const {
    return !spec->given.gpus.empty() && (parent == kNoGrant || request().gpus == 0);
  }
  // A binding for which this is false shares nothing with its siblings.
  bool may_share() const { return !key.source.empty() || asked().overlap || unbound; }
  bool is_bound() const { return !unbound && !cpus().empty(); }
  // The agent sets no mask for -binstance env or pe, so such a job's processes stay where they are.
  bool binds_itself() const { return is_bound() && request().instance != Instance::kSet; }
  // A child that asks for a shield uses its ancestor's shield.
  bool has_own_shield() const { return request().shield && parent == kNoGrant && is_bound(); }

  // Roughly how much of the agent's memory is taken by the parts that a caller can make large.
  size_t variable_bytes() const;

  // The sum, over all CPUs, of the time for which the binding has held the CPU.
  Milliseconds held_time(Moment now) const {
    return cpus().size() * ((is_suspended() ? suspended_at : now) - since) + held_time_offset;
  }
  void carry_held_time(const Binding& before, Moment now) {
    held_time_offset += before.held_time(now) - held_time(now);
  }
};

}  // namespace bindd
