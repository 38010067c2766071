// What the agent answers. Times are seconds since the Unix epoch.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "agent/api/field.h"
#include "agent/model/enforcement.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {

// A client that lost an answer sends the call again with the same random id.
using CallId = uint64_t;  // 0 is no id

enum class GrantState { kHeld, kRunning, kLingering, kSuspended, kEnded };
constexpr auto names_of(GrantState) {
  return std::to_array<std::string_view>({"held", "running", "lingering", "suspended", "ended"});
}

enum class AgentMode { kEnforcing, kObserving, kDisabled };
constexpr auto names_of(AgentMode) {
  return std::to_array<std::string_view>({"enforcing", "observing", "disabled"});
}

enum class ReleaseState { kUnknown, kLingering, kReleased };
constexpr auto names_of(ReleaseState) {
  return std::to_array<std::string_view>({"unknown", "lingering", "released"});
}

// Why a job holds nothing or is not confined.
enum class UnboundCause {
  kNone,
  kDisabled,
  kObserving,
  kWouldBeRefused,  // The job would have been refused, but the site only observes.
  kNotAsked,        // The job has no request, and the site does not bind such jobs.
  kParentUnbound,
  kImplicitRefused,  // Site policy refused the implicit request.
  kImplicitDoesNotFit,
};
constexpr auto names_of(UnboundCause) {
  return std::to_array<std::string_view>({"none", "disabled", "observing", "would_be_refused",
                                          "not_asked", "parent_unbound", "implicit_refused",
                                          "implicit_does_not_fit"});
}

struct DeviceInfo {
  static constexpr std::string_view kType = "Device";

  std::string kind;
  std::string pci;
  std::vector<std::string> names;
  CpuSet cpus;
  GpuVendor vendor = GpuVendor::kNone;
  std::optional<int> gpu;
  bool fenced = false;

  static void fields(auto& self, auto&& field) {
    field(always("kind"), self.kind);
    field(always("pci"), self.pci);
    field(always("names"), self.names);
    field(always("cpus"), self.cpus);
    field(if_any("vendor", "of a GPU"), self.vendor);
    field(if_any("gpu", "the K of gpu:K"), self.gpu);
    field(if_any("fenced", "with devices_only: gpu_fence keeps the caller from this GPU"),
          self.fenced);
  }
};

struct MemoryInfo {
  static constexpr std::string_view kType = "MemoryNode";

  int id = 0;
  CpuSet cpus;
  int64_t bytes = 0;
  std::string kind;

  static void fields(auto& self, auto&& field) {
    field(always("id"), self.id);
    field(always("cpus"), self.cpus);
    field(always("bytes"), self.bytes);
    field(always("kind"), self.kind);
  }
};

// One letter of the topology string.
struct NodeInfo {
  static constexpr std::string_view kType = "Node";

  std::string letter;
  int parent = -1;
  int first = 0;
  int end = 0;

  static void fields(auto& self, auto&& field) {
    field(always("letter"), self.letter);
    field(always("parent", "an index into the same array, or -1"), self.parent);
    field(always("first", "its threads are cpus[first] up to, but without, cpus[end]"), self.first);
    field(always("end"), self.end);
  }
};

struct HostDescription {
  std::string topology;
  std::vector<int> cpus;
  std::vector<NodeInfo> nodes;
  std::vector<MemoryInfo> memory;
  std::vector<DeviceInfo> devices;

  static void fields(auto& self, auto&& field) {
    field(always("topology"), self.topology);
    field(always("cpus", "the threads, left to right"), self.cpus);
    field(always("nodes"), self.nodes);
    field(always("memory"), self.memory);
    field(always("devices"), self.devices);
  }
};

struct StageInfo {
  static constexpr std::string_view kType = "Stage";

  std::string stage;
  std::string detail;
  std::optional<CpuSet> cpus;
  std::vector<int> order;

  static void fields(auto& self, auto&& field) {
    field(always("stage"), self.stage);
    field(always("detail"), self.detail);
    field(if_any("cpus", "the CPUs that are still candidates after this stage"), self.cpus);
    field(if_any("order", "after a sort, the first CPU of each core"), self.order);
  }
};

struct SlotLayout {
  static constexpr std::string_view kType = "Slot";

  CpuSet cpus;
  CpuSet mems;
  std::vector<std::string> gpus;
  std::vector<std::string> nics;

  static void fields(auto& self, auto&& field) {
    field(always("cpus"), self.cpus);
    field(always("mems"), self.mems);
    field(always("gpus", "the GPUs that the slot holds, or else that -bnear names for it"),
          self.gpus);
    field(always("nics", "the slot's best network adapters"), self.nics);
  }
};

// What a request gets, or would get.
struct Placement {
  CpuSet cpus;
  std::vector<CpuSet> slots;
  CpuSet mems;
  std::string topology;
  std::string binding;
  std::string parent;
  std::vector<std::string> relaxed;
  std::vector<std::string> changed;
  std::string unbound;
  UnboundCause unbound_cause = UnboundCause::kNone;
  std::optional<std::string> pairs;
  std::vector<std::string> gpus;
  std::optional<std::vector<SlotLayout>> layout;
  int64_t mem_bytes = 0;

  bool is_bound() const { return !cpus.empty() && unbound.empty(); }

  static void fields(auto& self, auto&& field) {
    field(always("cpus"), self.cpus);
    field(always("slots"), self.slots);
    field(always("mems"), self.mems);
    field(always("topology"), self.topology);
    field(always("binding"), self.binding);
    field(if_any("parent"), self.parent);
    field(if_any("relaxed", "what -bsoft dropped"), self.relaxed);
    field(if_any("changed", "what site policy changed, in words"), self.changed);
    field(if_any("unbound", "why the job holds nothing or is not confined, in words"),
          self.unbound);
    field(if_any("unbound_cause", "the cause of unbound, for a program"), self.unbound_cause);
    field(if_any("pairs", "logical socket:core pairs, for binstance=pe"), self.pairs);
    field(if_any("gpus", "the GPUs that the job holds"), self.gpus);
    field(if_any("layout", "for each slot; from Place, with slot, or where GPUs are held"),
          self.layout);
    field(if_any("mem_bytes", "the memory that the job holds"), self.mem_bytes);
  }
};

struct ExplainedPlacement : Placement {
  std::vector<StageInfo> explain;

  static void fields(auto& self, auto&& field) {
    Placement::fields(self, field);
    field(if_any("explain"), self.explain);
  }
};

// How a job uses its CPUs. The History and Usage calls report this.
struct JobUsage {
  std::optional<Milliseconds> queued;
  std::string command;
  std::optional<Milliseconds> cpu_time;
  std::optional<Milliseconds> held_time;
  int64_t peak_mem_bytes = 0;
  int64_t oom_kills = 0;

  // The job's CPU time, as a percentage of the CPU time that it held.
  std::optional<int64_t> percent() const {
    if (!cpu_time || held_time.value_or(0) <= 0) return std::nullopt;
    return (*cpu_time * 100 + *held_time / 2) / *held_time;
  }

  static void fields(auto& self, auto&& field) {
    field(seconds_if_any("queued_seconds", "how long the job waited for its CPUs"), self.queued);
    field(if_any("command", "if the caller may see the job's command"), self.command);
    field(seconds_if_any("cpu_seconds", "the CPU time of the job and its children, if known"),
          self.cpu_time);
    field(seconds_if_any("held_seconds",
                         "with cpu_seconds: the time that the job held each CPU, summed"),
          self.held_time);
    field(if_any("peak_mem_bytes", "the most memory that the job used, if -mem limits the job"),
          self.peak_mem_bytes);
    field(if_any("oom_kills", "the job's processes that the kernel killed for lack of memory"),
          self.oom_kills);
  }
};

// A binding or a reservation.
struct Grant : Placement {
  static constexpr std::string_view kType = "Grant";

  std::string job;
  GrantNumber grant = 0;
  Instance instance = Instance::kSet;
  MemoryMode memory_policy = MemoryMode::kNone;
  std::optional<CpuSet> memory_nodes;
  GrantState state = GrantState::kHeld;
  Enforcement enforcement = Enforcement::kNone;
  uid_t uid = 0;
  uid_t creator = 0;
  GrantNumber parent_grant = 0;
  std::string source;
  std::vector<std::string> warnings;
  std::vector<std::string> overlaps;
  std::string cgroup;
  std::vector<int> pids;
  int64_t since = 0;
  std::optional<int64_t> ends;
  std::string from;
  std::string until;
  std::optional<bool> active;
  std::optional<std::vector<uid_t>> users;
  std::optional<std::vector<DeviceInfo>> devices;
  std::optional<std::vector<CpuSet>> cores;
  std::vector<DeviceInfo> host_gpus;
  GpuSet given_gpus;
  GpuSet others_gpus;
  GpuSet denied_gpus;
  GpuEnforcement gpu_enforcement = GpuEnforcement::kNone;
  // The client's own note, which is never sent: the GPUs that its variable named before the call.
  std::optional<std::vector<int>> inherited_gpus;
  std::string slot_list;
  std::string ignored;
  std::optional<int64_t> ended;
  bool ended_unseen = false;
  JobUsage usage;

  static void fields(auto& self, auto&& field) {
    field(always("job"), self.job);
    field(always("grant"), self.grant);
    Placement::fields(self, field);
    field(always("instance"), self.instance);
    field(if_any("memory_policy", "for the process to set itself, over memory_nodes"),
          self.memory_policy);
    field(if_any("memory_nodes"), self.memory_nodes);
    field(always("state"), self.state);
    field(always("enforcement"), self.enforcement);
    field(always("uid"), self.uid);
    field(always("creator"), self.creator);
    field(if_any("parent_grant"), self.parent_grant);
    field(if_any("source"), self.source);
    field(if_any("warnings", "weak enforcement, offline or reserved CPUs, an overrun"),
          self.warnings);
    field(if_any("overlaps", "jobs that have some of the same CPUs"), self.overlaps);
    field(if_any("cgroup", "the cpuset's directory"), self.cgroup);
    field(if_any("pids", "the processes that are watched"), self.pids);
    field(always("since"), self.since);
    field(if_any("ends", "when its walltime or ttl ends"), self.ends);
    field(if_any("from", "of a reservation, in ISO 8601"), self.from);
    field(if_any("until"), self.until);
    field(if_any("active", "the reservation has begun"), self.active);
    field(if_any("users"), self.users);
    field(if_any("devices", "with slot or detail: the nearest devices"), self.devices);
    field(if_any("cores", "with slot or detail: the CPUs of each core"), self.cores);
    field(if_any("host_gpus", "with detail, if any job holds GPUs: all of the host's GPUs"),
          self.host_gpus);
    field(if_any("given_gpus", "with host_gpus: the GPUs that the scheduler gave the job"),
          self.given_gpus);
    field(if_any("others_gpus",
                 "with host_gpus: the GPUs that other jobs hold, or that are reserved"),
          self.others_gpus);
    field(if_any("denied_gpus", "with others_gpus: those of them that the job must not open"),
          self.denied_gpus);
    field(if_any("gpu_enforcement", "what keeps the job from other jobs' GPUs"),
          self.gpu_enforcement);
    field(if_any("slot_list", "with brief, in place of slots: the lists joined by ';'"),
          self.slot_list);
    field(if_any("ignored", "what a call that joined the job asked for in vain"), self.ignored);
    field(if_any("ended", "in History"), self.ended);
    field(if_any("ended_unseen", "the job ended while the agent was down, at `ended` or later"),
          self.ended_unseen);
    JobUsage::fields(self.usage, field);
  }
};

struct GrantUsage {
  static constexpr std::string_view kType = "GrantUsage";

  GrantNumber grant = 0;
  JobUsage usage;

  static void fields(auto& self, auto&& field) {
    field(always("grant"), self.grant);
    JobUsage::fields(self.usage, field);
  }
};

struct UsageOfJobs {
  std::vector<GrantUsage> jobs;

  static void fields(auto& self, auto&& field) { field(always("jobs"), self.jobs); }
};

// A process that computes on a GPU which its binding, if it has one, does not hold.
struct GpuStranger {
  static constexpr std::string_view kType = "GpuStranger";

  std::string gpu;
  int pid = 0;
  GrantNumber holder = 0;

  static void fields(auto& self, auto&& field) {
    field(always("gpu"), self.gpu);
    field(always("pid"), self.pid);
    field(if_any("holder", "the grant that holds the GPU"), self.holder);
  }
};

struct GpuStrangers {
  std::vector<GpuStranger> strangers;
  std::string warning;

  static void fields(auto& self, auto&& field) {
    field(always("strangers"), self.strangers);
    field(if_any("warning", "why the driver did not list the GPUs' users"), self.warning);
  }
};

struct EndedJobs {
  std::vector<Grant> jobs;

  static void fields(auto& self, auto&& field) { field(always("jobs", "newest first"), self.jobs); }
};

struct WaiterInfo {
  static constexpr std::string_view kType = "Waiter";

  std::string job;
  uid_t uid = 0;
  std::string binding;
  int slots = 1;
  int64_t since = 0;
  std::string parent;
  std::string source;
  std::string state = "waiting";
  int place = 0;
  int priority = 0;
  std::string waits_for;
  std::string reason;
  int pid = 0;
  uint64_t pid_start = 0;
  std::string command;

  static void fields(auto& self, auto&& field) {
    field(always("job"), self.job);
    field(always("uid"), self.uid);
    field(always("binding"), self.binding);
    field(always("slots"), self.slots);
    field(always("since"), self.since);
    field(if_any("parent"), self.parent);
    field(if_any("source"), self.source);
    field(if_any("state", "always waiting, a state that no grant has"), self.state);
    field(if_any("place", "in its parent's queue, counted from 1"), self.place);
    field(if_any("priority"), self.priority);
    field(if_any("waits_for", "what the waiter waits for, in a few words"), self.waits_for);
    field(if_any("reason", "from Waiting: waits_for in full"), self.reason);
    field(if_any("pid", "of the process that waits"), self.pid);
    field(if_any("pid_start", "when that process started, as in /proc/PID/stat"), self.pid_start);
    field(if_any("command", "the waiter's command, which bindctl reads from /proc"), self.command);
  }
};

struct FreeCpus {
  std::string topology;
  CpuSet free;
  CpuSet withheld;
  Counts available;
  std::optional<std::vector<std::string>> free_gpus;
  std::optional<int64_t> free_mem_bytes;

  static void fields(auto& self, auto&& field) {
    field(always("topology"), self.topology);
    field(always("free"), self.free);
    field(always("withheld"), self.withheld);
    field(always("available", "for each unit, how many a request could have now"), self.available);
    field(if_any("free_gpus", "on a host with GPUs"), self.free_gpus);
    field(if_any("free_mem_bytes", "the memory that no job holds, if the host's size is known"),
          self.free_mem_bytes);
  }
};

struct HostStatus : FreeCpus {
  std::vector<Grant> jobs;
  std::vector<Grant> reservations;
  CpuSet offline;
  CpuSet isolated;
  CpuSet reserved;
  int64_t now = 0;
  AgentMode mode = AgentMode::kEnforcing;
  Enforcement enforcement = Enforcement::kNone;
  std::vector<WaiterInfo> waiters;
  std::vector<std::string> unknown;
  std::vector<GpuStranger> gpu_strangers;
  std::vector<std::string> warnings;

  static void fields(auto& self, auto&& field) {
    FreeCpus::fields(self, field);
    field(always("jobs"), self.jobs);
    field(always("reservations"), self.reservations);
    field(always("offline"), self.offline);
    field(always("isolated"), self.isolated);
    field(always("reserved"), self.reserved);
    field(always("now"), self.now);
    field(always("mode"), self.mode);
    field(always("enforcement", "the strongest enforcement that works"), self.enforcement);
    field(always("waiters"), self.waiters);
    field(always("unknown", "SOURCE:JOB, where a scheduler lists what the agent lacks"),
          self.unknown);
    field(if_any("gpu_strangers", "bindctl adds these from GpuStrangers"), self.gpu_strangers);
    field(always("warnings"), self.warnings);
  }
};

// What fits, for a scheduler to compare with what a request needs.
struct HostFit {
  AgentMode mode = AgentMode::kEnforcing;
  Counts available;
  Counts capacity;
  CpuSet unsplit;
  Counts unit_cores;
  Counts unit_threads;
  bool allow_users = false;

  static void fields(auto& self, auto&& field) {
    field(always("mode"), self.mode);
    field(always("available",
                 "units of each kind, and any GPU; C_in_X is the most cores in one L3 cache"),
          self.available);
    field(always("capacity", "what would be available if no job held anything"), self.capacity);
    field(always("unsplit", "the numbers of cores that need no extra L3 cache or socket"),
          self.unsplit);
    field(always("unit_cores", "the most that one unit of each kind grants"), self.unit_cores);
    field(always("unit_threads"), self.unit_threads);
    field(if_any("allow_users", "any user may draw from the host"), self.allow_users);
  }
};

struct Released {
  std::string job;
  bool released = false;
  ReleaseState state = ReleaseState::kUnknown;
  std::string warning;

  static void fields(auto& self, auto&& field) {
    field(always("job"), self.job);
    field(always("released"), self.released);
    field(always("state"), self.state);
    field(if_any("warning", "why a job of that id was left alone"), self.warning);
  }
};

struct Reconciled {
  std::vector<std::string> released;
  std::vector<std::string> spared;
  std::vector<std::string> unknown;

  static void fields(auto& self, auto&& field) {
    field(always("released"), self.released);
    field(always("spared", "not listed, but younger than the grace"), self.spared);
    field(always("unknown", "listed, but not known to the agent"), self.unknown);
  }
};

struct LatencyBucket {
  static constexpr std::string_view kType = "Bucket";

  int64_t le_us = 0;
  int64_t count = 0;

  static void fields(auto& self, auto&& field) {
    field(always("le_us"), self.le_us);
    field(always("count", "of requests that took at most le_us microseconds"), self.count);
  }
};

struct Statistics {
  Counts outcomes;
  Counts stages;
  std::vector<LatencyBucket> latency;
  int64_t latency_count = 0;
  int64_t latency_sum_us = 0;
  int64_t uptime = 0;
  int64_t releases = 0;
  int64_t dropped_log_lines = 0;

  static void fields(auto& self, auto&& field) {
    field(always("outcomes", "granted, busy, never, invalid, denied and failed"), self.outcomes);
    field(always("stages", "validation, policy, counters, filter, window and scan"), self.stages);
    field(always("latency"), self.latency);
    field(always("latency_count"), self.latency_count);
    field(always("latency_sum_us"), self.latency_sum_us);
    field(always("uptime"), self.uptime);
    field(always("releases"), self.releases);
    field(if_any("dropped_log_lines", "the lines that nobody read in time"),
          self.dropped_log_lines);
  }
};

// The parameters of every error. A refusal has `refused` and `reason`, and others have `error`.
struct Failure {
  std::string refused;
  std::string reason;
  std::string error;
  std::vector<StageInfo> explain;

  static Failure of(const Error& error) {
    if (!error.is_refusal()) return {.error = error.message};
    return {.refused = error.kind == ErrorKind::kBusy ? "busy" : "never", .reason = error.message};
  }
  // "busy: 2 cores needed, 1 found"
  std::string text() const { return refused.empty() ? error : refused + ": " + reason; }

  static void fields(auto& self, auto&& field) {
    field(if_any("refused"), self.refused);
    field(if_any("reason"), self.reason);
    field(if_any("error"), self.error);
    field(if_any("explain"), self.explain);
  }
};

}  // namespace bindd
