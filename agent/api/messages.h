// The calls of io.bindd.Agent. Each call names its method and its answer, and field.h explains the
// tables. A call's check() refuses fields that are valid alone but contradict each other.
#pragma once

#include <climits>
#include <concepts>
#include <tuple>

#include "agent/api/answers.h"
#include "agent/model/topology.h"

namespace bindd {

// What a scheduler counts as one CPU.
enum class CpuUnit { kCore, kThread };
constexpr auto names_of(CpuUnit) { return std::to_array<std::string_view>({"core", "thread"}); }

// Rows that several calls have.
constexpr Field job_field(std::string_view help) { return {"job", "ID", help, Field::Form::kId}; }
constexpr Field user_field(std::string_view name, std::string_view help) {
  return Field{name, "USER", help, Field::Form::kUser}.within(0, UINT32_MAX - 1);
}
constexpr Field pid_field(std::string_view help) {
  return Field{"pid", "PID", help}.within(1, INT_MAX);
}
constexpr Field duration_field(std::string_view name, std::string_view help) {
  return {name, "SECONDS", help, Field::Form::kDuration};
}
inline constexpr Field kRequestFields{"request"};
inline constexpr Field kSourceField{"source", "NAME", "the scheduler that the job's id belongs to"};
inline constexpr Field kGpusField{"gpus", "DEVICES",
                                  "the GPUs that the scheduler gave the job, for -bnear auto too"};
inline constexpr Field kVisibleGpusField{
    "visible_gpus", "DEVICES",
    "the GPUs that the caller's variable names, for -bgpus and -bnear auto"};
inline constexpr Field kAllowedGpusField{"allowed_gpus", "LIST",
                                         "-bgpus takes only the GPUs with these numbers"};
inline constexpr Field kSlotField =
    Field{"slot", "K", "only this slot, counted from 0"}.within(0, kMaxSlots - 1);
inline constexpr Field kPriorityField =
    Field{"priority", "N", "among your own waiters, a higher priority goes first (0)"}.within(
        -1'000'000, 1'000'000);

// A job as a caller names it.
struct JobName {
  std::string id;
  std::optional<std::string> source;
  std::optional<uid_t> creator;

  static void fields(auto& self, auto&& field, Field id = job_field("the job's id").required()) {
    field(id, self.id);
    field(kSourceField, self.source);
    field(user_field("creator", "who made the binding, if the id alone is ambiguous"),
          self.creator);
  }
  Result<> check() const;
};

struct AcquireCall {
  static constexpr std::string_view kMethod = "Acquire";
  static constexpr std::string_view kSummary =
      "Holds CPUs, or returns the grant that the same call made before.";
  using Answer = Grant;

  std::string job;
  std::string source;
  PartialRequest request;
  std::optional<uid_t> uid;
  int64_t attempt = 0;
  bool wait = false;
  std::optional<Milliseconds> timeout;
  int priority = 0;
  std::optional<Milliseconds> ttl;
  std::optional<int> pid;
  std::string cgroup;
  std::optional<CpuSet> cpus;
  bool overlap = false;
  std::optional<int> counted;
  std::optional<CpuUnit> counted_unit;
  bool implicit = false;
  std::string gpus;
  std::string reservation;
  bool run = false;
  bool join = false;
  std::optional<int> slot;
  bool rank = false;
  bool brief = false;
  bool detail = false;
  std::string visible_gpus;
  std::optional<GpuSet> allowed_gpus;

  static void fields(auto& self, auto&& field) {
    field(job_field("the job's id"), self.job);
    field(kSourceField, self.source);
    field(kRequestFields, self.request);
    field(user_field("uid", "the owner, who may join the binding and make children of it"),
          self.uid);
    field(Field{"attempt", "N", "a higher attempt replaces the job's earlier binding"}.within(
              0, INT64_MAX),
          self.attempt);
    field({"wait", "", "queue while the host is busy"}, self.wait);
    field(duration_field("timeout", "give up queueing after this long"), self.timeout);
    field(kPriorityField, self.priority);
    field(duration_field("ttl", "end the binding after this long"), self.ttl);
    field(pid_field("end the binding when this process is gone"), self.pid);
    field({"cgroup", "PATH", "end the binding when this cgroup is gone"}, self.cgroup);
    field({"cpus", "LIST", "record CPUs that a scheduler chose"}, self.cpus);
    field({"overlap", "", "let the -cpus overlap with the scheduler's other jobs"}, self.overlap);
    field(Field{"counted", "N", "how many CPUs the scheduler counted; a larger binding is refused"}
              .within(1, kMaxThreads),
          self.counted);
    field({"counted_unit", "UNIT", "what the scheduler counts: core or thread"}, self.counted_unit);
    field({"implicit", "", "the job asked for nothing: bind as the site says"}, self.implicit);
    field(kGpusField, self.gpus);
    field({"reservation", "NAME", "the scheduler's reservation that the job runs in"},
          self.reservation);
    field({"run", "", "bind the caller too, and end with its last process"}, self.run);
    field({"join", "", "share the CPUs of another run that has this -job"}, self.join);
    field(kSlotField, self.slot);
    field({"rank", "", "with run and pid: keep the binding until every slot has been joined"},
          self.rank);
    field({"brief", "", "with rank: answer with slot_list, and the layout of this slot alone"},
          self.brief);
    field({"detail", "", "answer with the job's devices and cores"}, self.detail);
    field(kVisibleGpusField, self.visible_gpus);
    field(kAllowedGpusField, self.allowed_gpus);
  }
  Result<> check() const;
};

struct AttachCall {
  static constexpr std::string_view kMethod = "Attach";
  static constexpr std::string_view kSummary = "Binds a process, its threads and its descendants.";
  using Answer = Grant;

  JobName job;
  int pid = 0;
  std::optional<int> slot;
  bool in_place = false;
  std::string cgroup;
  bool mask_only = false;
  bool anchor = false;

  static void fields(auto& self, auto&& field) {
    JobName::fields(self.job, field);
    field(pid_field("the process to bind").required(), self.pid);
    field(kSlotField, self.slot);
    field({"in_place", "", "confine the cgroup that the process is in, and do not move it"},
          self.in_place);
    field({"cgroup", "PATH", "with -in_place, confine this ancestor instead"}, self.cgroup);
    field({"mask_only", "", "set affinity masks, and touch no cgroup"}, self.mask_only);
    field({"anchor", "", "from now on, end the binding when this process is gone"}, self.anchor);
  }
  Result<> check() const;
};

struct ReleaseCall {
  static constexpr std::string_view kMethod = "Release";
  static constexpr std::string_view kSummary = "Ends a binding or a reservation.";
  using Answer = Released;

  JobName job;
  std::optional<GrantNumber> grant;
  bool force = false;

  static void fields(auto& self, auto&& field) {
    JobName::fields(self.job, field);
    field({"grant", "N", "only if this is still the job's grant number"}, self.grant);
    field({"force", "", "move surviving processes off the CPUs"}, self.force);
  }
  Result<> check() const { return job.check(); }
};

struct ResizeCall {
  static constexpr std::string_view kMethod = "Resize";
  static constexpr std::string_view kSummary =
      "Gives a job more or fewer units. What the request leaves out stays as it is.";
  using Answer = Grant;

  JobName job;
  PartialRequest request;
  bool wait = false;
  std::optional<Milliseconds> timeout;
  int priority = 0;
  std::optional<int> counted;

  static void fields(auto& self, auto&& field) {
    JobName::fields(self.job, field);
    field(kRequestFields, self.request);
    field({"wait", "", "wait until the new size fits"}, self.wait);
    field(duration_field("timeout", "give up waiting after this long"), self.timeout);
    field(kPriorityField, self.priority);
    field(Field{"counted", "N", "how many CPUs the scheduler counts now"}.within(1, kMaxThreads),
          self.counted);
  }
  Result<> check() const;
};

// A call that only names a job.
struct JobCall {
  using Answer = Grant;

  JobName job;

  static void fields(auto& self, auto&& field) { JobName::fields(self.job, field); }
  Result<> check() const { return job.check(); }
};

struct SuspendCall : JobCall {
  static constexpr std::string_view kMethod = "Suspend";
  static constexpr std::string_view kSummary = "Lends the CPUs of a job and its children out.";
};

struct ResumeCall : JobCall {
  static constexpr std::string_view kMethod = "Resume";
  static constexpr std::string_view kSummary = "Gives a suspended job and its children CPUs again.";
};

struct RepairCall : JobCall {
  static constexpr std::string_view kMethod = "Repair";
  static constexpr std::string_view kSummary = "Confines every process of a binding again.";
};

struct ReconcileCall {
  static constexpr std::string_view kMethod = "Reconcile";
  static constexpr std::string_view kSummary =
      "Releases the caller's top-level bindings of a source that are not among its live jobs.";
  using Answer = Reconciled;

  std::string source;
  std::vector<std::string> jobs;
  std::optional<Milliseconds> grace;

  static void fields(auto& self, auto&& field) {
    field(Field{"source", "NAME", kSourceField.help, Field::Form::kId}.required(), self.source);
    field(Field{"jobs", "ID", "the scheduler's live jobs", Field::Form::kId}.required(), self.jobs);
    field(duration_field("grace", "keep the bindings that are younger than this (60)"), self.grace);
  }
};

struct ReserveCall {
  static constexpr std::string_view kMethod = "Reserve";
  static constexpr std::string_view kSummary = "Guarantees CPUs for a time. Release cancels that.";
  using Answer = Grant;

  std::string job;
  std::string source;
  std::string from;
  std::string until;
  std::vector<uid_t> users;
  PartialRequest request;

  static void fields(auto& self, auto&& field) {
    field(job_field("the reservation's id").required(), self.job);
    field(kSourceField, self.source);
    field(Field{"from", "TIME", "the reservation's start: now, +2h, or ISO 8601"}.required(),
          self.from);
    field(Field{"until", "TIME", "the reservation's end, written like -from"}.required(),
          self.until);
    field(Field{"users", "LIST",
                "the users who may run jobs in the reservation, with commas between them",
                Field::Form::kUser}
              .within(0, UINT32_MAX - 1),
          self.users);
    field(kRequestFields, self.request);
  }
  Result<> check() const;
};

struct PlaceCall {
  static constexpr std::string_view kMethod = "Place";
  static constexpr std::string_view kSummary = "Says what Acquire would grant, and holds nothing.";
  using Answer = ExplainedPlacement;

  PartialRequest request;
  CpuSet busy;
  bool explain = false;
  std::string gpus;
  std::string source;
  std::string visible_gpus;
  std::optional<GpuSet> allowed_gpus;

  static void fields(auto& self, auto&& field) {
    field(kRequestFields, self.request);
    field({"busy", "LIST", "count these CPUs as held too"}, self.busy);
    field({"explain", "", "show each stage of the decision"}, self.explain);
    field(kGpusField, self.gpus);
    field({"source", "NAME", "the scheduler that the -parent belongs to"}, self.source);
    field(kVisibleGpusField, self.visible_gpus);
    field(kAllowedGpusField, self.allowed_gpus);
  }
  Result<> check() const;
};

// The answer is a Grant if the call names a job, and otherwise a HostStatus.
template <typename Shown>
struct StatusCall {
  static constexpr std::string_view kMethod = "Status";
  static constexpr std::string_view kSummary =
      "The host's map and jobs, or one job. With \"more\" it is answered again after every change.";
  using Answer = Shown;

  JobName job;
  std::optional<int> slot;
  bool detail = false;
  bool mine = false;
  bool brief = std::same_as<Shown, HostStatus>;

  static void fields(auto& self, auto&& field) {
    JobName::fields(self.job, field, job_field("show this binding alone"));
    field(kSlotField, self.slot);
    field({"detail", "", "show the job's devices and cores too"}, self.detail);
    field({"mine", "", "the binding that the caller runs in"}, self.mine);
    field({"brief", "", "leave the topology of each of the host's jobs empty"}, self.brief);
  }
  Result<> check() const { return job.check(); }
};
using HostStatusCall = StatusCall<HostStatus>;
using JobStatusCall = StatusCall<Grant>;

struct WaitingCall {
  static constexpr std::string_view kMethod = "Waiting";
  static constexpr std::string_view kSummary = "One waiter's place in the queue, and why it waits.";
  using Answer = WaiterInfo;

  JobName job;
  CallId call = 0;

  static void fields(auto& self, auto&& field) {
    JobName::fields(self.job, field, job_field("the job that waits"));
    field({"call", "N", "instead of a job, the id of the caller's own call"}, self.call);
  }
  Result<> check() const { return job.check(); }
};

// Usage is apart from Status, because its answer reads the kernel and depends on who asks.
struct UsageCall {
  static constexpr std::string_view kMethod = "Usage";
  static constexpr std::string_view kSummary = "The commands and the CPU time of live bindings.";
  static constexpr size_t kMostGrants = 64;
  using Answer = UsageOfJobs;

  std::vector<GrantNumber> grants;

  static void fields(auto& self, auto&& field) {
    field(Field{"grants", "N", "at most 64 grant numbers; a grant that has ended is skipped"}
              .required(),
          self.grants);
  }
  Result<> check() const;
};

// GpuStrangers is apart from Status, because its answer waits for the GPUs' driver.
struct GpuStrangersCall {
  static constexpr std::string_view kMethod = "GpuStrangers";
  static constexpr std::string_view kSummary = "The processes that use a GPU without holding it.";
  using Answer = GpuStrangers;

  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

struct HistoryCall {
  static constexpr std::string_view kMethod = "History";
  static constexpr std::string_view kSummary = "The bindings that have ended.";
  using Answer = EndedJobs;

  JobName job;
  std::optional<int> last;
  std::optional<GrantNumber> before;

  static void fields(auto& self, auto&& field) {
    JobName::fields(self.job, field, job_field("only the bindings that had this id"));
    field(Field{"last", "N", "only the newest N bindings"}.within(1, INT_MAX), self.last);
    field({"before", "N", "only the bindings that ended before this grant did"}, self.before);
  }
  Result<> check() const { return job.check(); }
};

struct FitCall {
  static constexpr std::string_view kMethod = "Fit";
  static constexpr std::string_view kSummary =
      "What fits on the host. With \"more\" it is answered again after every change.";
  using Answer = HostFit;

  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

struct TopologyCall {
  static constexpr std::string_view kMethod = "Topology";
  static constexpr std::string_view kSummary = "The host's tree, memory and devices.";
  using Answer = HostDescription;

  bool devices_only = false;

  static void fields(auto& self, auto&& field) {
    field(
        {"devices_only", "", "answer with the devices alone, as the tree of a large host is long"},
        self.devices_only);
  }
};

struct StatsCall {
  static constexpr std::string_view kMethod = "Stats";
  static constexpr std::string_view kSummary = "Counts since the agent started.";
  using Answer = Statistics;

  static void fields(auto& /*self*/, auto&& /*field*/) {}
};

// The list has one call for each method.
using AllCalls =
    std::tuple<AcquireCall, AttachCall, ReleaseCall, SuspendCall, ResumeCall, ReconcileCall,
               ReserveCall, PlaceCall, JobStatusCall, FitCall, TopologyCall, RepairCall, StatsCall,
               ResizeCall, UsageCall, HistoryCall, WaitingCall, GpuStrangersCall>;

}  // namespace bindd
