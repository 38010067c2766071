// The verbs whose flags are one call about one grant.
#include <chrono>

#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

// Prints the grant that answers the call.
template <typename Call>
struct GrantCommand : Command {
  Call call;

  void declare(Flags& flags) override { flags.add(call); }
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(const Grant grant, invocation.call(call));
    return print_grant(grant);
  }
};

struct ReleaseCommand : Command {
  ReleaseCall call;

  void declare(Flags& flags) override { flags.add(call); }
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(const Released answer, invocation.call(call));
    if (!prints_json && !answer.warning.empty()) warn(answer.warning);
    if (!prints_json && answer.state == ReleaseState::kLingering) {
      warn(fmt::format("job {} is lingering: its {} stay held until its processes end{}",
                       quote(call.job.id), call.force ? "GPUs" : "CPUs",
                       call.force ? "" : ", or until you release it with -force"));
    }
    return print_answer(answer, "");
  }
};

// The agent may be in another zone, and a call that is sent again must mean the same times.
Result<std::string> unambiguous_time(std::string_view text) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  BINDD_ASSIGN(const Milliseconds time, parse_time(text, now / std::chrono::milliseconds(1)));
  std::string iso = format_time(time);
  return iso.insert(iso.size() - 1, '.' + fmt::to_string(1000 + time % 1000).substr(1));
}

struct ReserveCommand : GrantCommand<ReserveCall> {
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(call.from, unambiguous_time(call.from).context("-from"));
    BINDD_ASSIGN(call.until, unambiguous_time(call.until).context("-until"));
    return GrantCommand::run(invocation);
  }
};

}  // namespace

Verb attach_verb() {
  return {
      .name = "attach",
      .summary = "bind a running process to a job's CPUs",
      .usage = "-job ID -pid PID [-slot K] [flags]",
      .description = "Binds a running process, all its threads and its descendants.",
      .example = "bindctl attach -job 42 -pid $$",
      .adapter_flags = "source in_place cgroup mask_only anchor",
      .command = make_command<GrantCommand<AttachCall>>,
  };
}

Verb resize_verb() {
  return {
      .name = "resize",
      .summary = "give a live job more or fewer CPUs",
      .usage = "-job ID REQUEST [-wait]",
      .description =
          "Changes a job's size while it runs. It keeps as many of its CPUs as it can, and\n"
          "grows into the nearest free ones. What the request leaves out stays as it was.\n"
          "A refusal changes nothing.",
      .example = "bindctl resize -job 42 -cores 8 -wait",
      .adapter_flags = "source counted",
      .command = make_command<GrantCommand<ResizeCall>>,
  };
}

Verb release_verb() {
  return {
      .name = "release",
      .summary = "end a binding, a reservation or a wait",
      .usage = "-job ID [-grant N] [-force]",
      .description =
          "Ends a binding and its children. CPUs that still have the job's processes on\n"
          "them stay held until those end. A job that still waits leaves the queue.\n"
          "An unknown job is not an error.",
      .example = "bindctl release -job 42",
      .adapter_flags = "source grant",
      .command = make_command<ReleaseCommand>,
  };
}

Verb suspend_verb() {
  return {
      .name = "suspend",
      .summary = "lend a stopped job's CPUs to others",
      .usage = "-job ID",
      .description =
          "Frees the CPUs of a job and its children until 'resume'. Stopping the processes\n"
          "is the caller's task.",
      .example = "bindctl suspend -job 42",
      .command = make_command<GrantCommand<SuspendCall>>,
  };
}

Verb resume_verb() {
  return {
      .name = "resume",
      .summary = "give a suspended job CPUs again",
      .usage = "-job ID",
      .description =
          "Gives a suspended job its own CPUs back if they are free, else moves it to\n"
          "others that fit its request, else refuses as busy.",
      .example = "bindctl resume -job 42",
      .command = make_command<GrantCommand<ResumeCall>>,
  };
}

Verb reserve_verb() {
  return {
      .name = "reserve",
      .summary = "guarantee CPUs for a time to come",
      .usage = "-job ID -from TIME -until TIME [-users LIST] [REQUEST]",
      .description =
          "Sets CPUs aside, or refuses if it cannot guarantee them. Until it starts, they\n"
          "go only to jobs whose -walltime ends in time. Jobs use it with -parent ID, and\n"
          "'release' cancels it.",
      .example = "bindctl reserve -job course -from +2h -until +4h -users 1001 -bunit socket",
      .command = make_command<ReserveCommand>,
  };
}

}  // namespace bindd::cli
