#include <algorithm>
#include <array>
#include <climits>

#include "agent/base/text.h"
#include "agent/cli/job_list.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/client/adapter.h"
#include "agent/client/task_share.h"

namespace bindd::cli {
namespace {

enum class Event { kStart, kTask, kEnd, kSuspend, kResume, kSync };
constexpr auto names_of(Event) {
  return std::to_array<std::string_view>({"start", "task", "end", "suspend", "resume", "sync"});
}

// What a user typed is judged like any other request, even if it is not UTF-8.
struct Bytes {
  std::string text;
  bool operator==(const Bytes&) const = default;
};

Result<> read_flag(std::string_view text, const Field& /*field*/, Bytes& bytes) {
  bytes.text = text;
  return Done{};
}

// Each line is a word and one value. No value has a line end in it, so none needs quotes.
Result<int> print_verdict(const Verdict& verdict) {
  const int status = verdict.action == Action::kRun ? 0 : verdict.error->exit_code();
  json::object answer;
  std::string lines;
  const auto add = [&](std::string_view key, std::string_view value) {
    answer[key] = value;
    if (!value.empty()) lines += fmt::format("{} {}\n", key, value);
  };
  add("action", to_string(verdict.action));
  add("reason", verdict.reason);
  add("message", verdict.message);
  add("job", verdict.grant ? verdict.grant->job : "");
  add("summary", verdict.grant && verdict.is_bound() ? summary_of(*verdict.grant) : "");
  answer["status"] = status;
  answer["unset"] = json::array(verdict.unset.begin(), verdict.unset.end());
  for (const std::string& name : verdict.unset) lines += fmt::format("unset {}\n", name);
  json::object& exported = answer["export"].emplace_object();
  for (const auto& [name, value] : verdict.set) {
    exported[name] = value;
    lines += fmt::format("export {}={}\n", name, value);
  }
  if (verdict.grant) {
    BINDD_ASSIGN(answer["grant"], parse_json_object(encode(*verdict.grant)));
  }
  BINDD_TRY(print_answer(answer, lines));
  return status;
}

class HookCommand : public Command {
 public:
  void declare(Flags& flags) override;
  Result<int> run(const Invocation& invocation) override;

 private:
  Result<Verdict> admit(Adapter& adapter, Event event);
  Result<int> sync(Adapter& adapter, std::span<const std::string> operands) const;

  std::string source_;
  std::optional<Path> config_;
  JobFacts job_;
  JobTotals totals_;
  Bytes request_;
  Bytes parent_request_;
  bool no_requeue_ = false;
  std::optional<Bytes> fault_;
  TaskFacts task_;
  bool in_place_ = false;
  bool mask_only_ = false;
  bool unbound_ = false;
  bool force_ = false;
  std::optional<Path> jobs_from_;
  std::optional<std::string> suspended_;
  std::optional<Milliseconds> grace_;
};

void HookCommand::declare(Flags& flags) {
  flags.add(kSourceField, source_);
  flags.add(job_field("the job's id"), job_.id);
  flags.add({"request", "TEXT", "what the job's user asked for, as they typed it"}, request_);
  flags.add(user_field("uid", "the job's user"), job_.owner);
  flags.add(Field{"slots", "N", "the job's tasks on this host"}.within(1, kMaxSlots), job_.slots);
  flags.add(Field{"counted", "N", "the CPUs that the scheduler counted"}.within(0, kMaxThreads),
            job_.counted);
  flags.add({"counted_unit", "UNIT", "what the scheduler counts: core or thread"},
            job_.counted_unit);
  flags.add(
      Field{"cpus_per_core", "N", "how many of the counted CPUs a core has"}.within(1, kMaxThreads),
      totals_.cpus_per_core);
  flags.add({"cpus_per_host", "LIST", "the CPUs counted on each of the job's hosts"},
            totals_.cpus_per_host);
  flags.add(Field{"host_index", "K", "this host's index in -cpus_per_host"}.within(0, INT_MAX),
            totals_.host_index);
  flags.add(Field{"tasks", "N", "the job's tasks on all its hosts"}.within(0, 1 << 24),
            totals_.tasks);
  flags.add(Field{"cpus_per_task", "N", "the CPUs counted for each task"}.within(1, kMaxThreads),
            totals_.cpus_per_task);
  flags.add({"cpus", "LIST", "the CPUs, if the scheduler chose them"}, job_.cpus);
  flags.add({"user_chose", "", "the job's user chose -cpus, which must be free"}, job_.user_chose);
  flags.add({"binstance", "HOW", "how the scheduler wants -cpus applied"}, job_.instance);
  flags.add(duration_field("walltime", "the job's time limit"), job_.walltime);
  flags.add(kGpusField, job_.gpus);
  flags.add({"reservation", "NAME", "the scheduler's reservation that the job runs in"},
            job_.reservation);
  flags.add(Field{"requeues", "N", "how often the job has been requeued"}.within(0, INT_MAX),
            job_.requeues);
  flags.add({"no_requeue", "", "the job cannot be requeued"}, no_requeue_);
  flags.add(Field{"anchor", "PID", "end the binding when this process is gone"}.within(1, INT_MAX),
            job_.anchor_pid);
  flags.add({"ends_with_tasks", "", "end the binding with its last process"}, job_.ends_with_tasks);
  flags.add({"parent", "ID", "the job that this step belongs to"}, job_.parent);
  flags.add({"parent_request", "TEXT", "the request of the -parent job"}, parent_request_);
  flags.add({"may_share", "", "a step that is refused shares its job's CPUs"}, job_.may_share);
  flags.add({"fault", "TEXT", "why the script could not learn the job's facts"}, fault_);
  flags.add(pid_field("the process to bind"), task_.pid);
  flags.add(kSlotField, task_.slot);
  flags.add({"in_place", "", "confine the cgroup that the process is in"}, in_place_);
  flags.add({"mask_only", "", "set affinity masks, and touch no cgroup"}, mask_only_);
  flags.add({"unbound", "", "the job was started without a binding"}, unbound_);
  flags.add({"force", "", "move processes that outlived the job off its CPUs"}, force_);
  flags.add(kJobsFromField, jobs_from_);
  flags.add({"suspended", "IDS", "the live jobs that are suspended"}, suspended_);
  flags.add(duration_field("grace", "keep the bindings that are younger than this (60)"), grace_);
  flags.add(kConfigField, config_);
}

Result<int> HookCommand::run(const Invocation& invocation) {
  const std::span<const std::string> operands = invocation.operands;
  if (operands.empty()) {
    return invalid(fmt::format("hook needs one of {}", fmt::join(names_of(Event{}), " ")));
  }
  BINDD_ASSIGN(const Event event, parse_enum<Event>(operands.front()).context("hook"));
  if (event != Event::kSync && operands.size() > 1) {
    return invalid(fmt::format("{} is not a flag", quote(operands[1])));
  }
  if (invocation.user) return invalid("-user: a scheduler's jobs belong to the system's agent");
  if (!unbound_ && source_.empty()) return invalid("hook needs -source NAME");
  if (!unbound_ && event != Event::kSync && job_.id.empty()) return invalid("hook needs -job ID");

  // As the agent does, outlive a bad file.
  Result<Config> config = load_config(config_path(config_));
  if (!config) {
    warn(config.error().message + "; using the defaults");
    config = default_config();
  }
  config->adapters.timeout = invocation.deadline.value_or(config->adapters.timeout);
  Adapter adapter(source_, *std::move(config), invocation.socket_path());

  if (event == Event::kSync) return sync(adapter, operands.subspan(1));
  if (event == Event::kResume) return print_verdict(adapter.resume(job_.id));
  if (event == Event::kEnd || event == Event::kSuspend) {
    BINDD_TRY(event == Event::kEnd ? adapter.end(job_.id, force_) : adapter.suspend(job_.id));
    return print_answer(json::object{{"job", job_.id}}, "");
  }
  BINDD_ASSIGN(const Verdict verdict, admit(adapter, event));
  return print_verdict(verdict);
}

Result<Verdict> HookCommand::admit(Adapter& adapter, Event event) {
  if (event == Event::kTask && task_.pid == 0) return invalid("hook task needs -pid PID");
  if (in_place_ && mask_only_) return invalid("-mask_only contradicts -in_place");
  if (in_place_) task_.method = TaskFacts::Method::kInPlace;
  if (mask_only_) task_.method = TaskFacts::Method::kMaskOnly;
  job_.request = request_.text;
  job_.parent_request = parent_request_.text;
  job_.may_requeue = !no_requeue_;
  BINDD_TRY(totals_.complete(job_));

  const std::optional<TaskFacts> task = task_.pid != 0 ? std::optional(task_) : std::nullopt;
  if (unbound_) {
    if (task) adapter.keep_off_reserved_cpus(task->pid);
    return unbound_verdict();
  }
  if (fault_) return adapter.give_up(job_, {ErrorKind::kUnreachable, fault_->text}, task);
  return adapter.resuming(job_, [&] {
    return event == Event::kTask ? adapter.task(job_, task_) : adapter.start(job_, task);
  });
}

Result<int> HookCommand::sync(Adapter& adapter, std::span<const std::string> operands) const {
  BINDD_ASSIGN(const JobList live, JobList::read(operands, jobs_from_));
  JobList asleep;
  BINDD_TRY(asleep.add(suspended_.value_or(""), "-suspended"));
  BINDD_ASSIGN(const HostStatus host, adapter.call(HostStatusCall{}));
  BINDD_ASSIGN(std::vector<std::string> ids, live.ids(host, source_));
  BINDD_ASSIGN(const std::vector<std::string> suspended, asleep.ids(host, source_, ids));
  ids.insert(ids.end(), suspended.begin(), suspended.end());

  std::vector<LiveJob> jobs;
  for (const std::string& id : ids) {
    LiveJob& job = jobs.emplace_back(LiveJob{id});
    if (suspended_) job.suspended = std::ranges::find(suspended, id) != suspended.end();
  }
  BINDD_ASSIGN(const SyncReport report, adapter.sync(jobs, host, grace_));
  return print_lists(report);
}

}  // namespace

Verb hook_verb() {
  return {
      .name = "hook",
      .summary = "bind a job for a scheduler's script, as the site's settings say",
      .usage = "start|task|end|suspend|resume|sync -source NAME [flags] [ID...]",
      .description =
          "Takes what a scheduler knows of a job, binds it if it can, and prints whether to\n"
          "run, requeue, hold or fail it, what to tell its user, and its variables. That\n"
          "works while the agent is down too. sync takes the live jobs, as reconcile does.",
      .operands = Operands::kWords,
      .example =
          "bindctl hook start -source mine -job 42 -counted 4 -request=\"$asked\" -pid $PPID",
      .command = make_command<HookCommand>,
  };
}

}  // namespace bindd::cli
