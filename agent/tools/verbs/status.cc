#include <unistd.h>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/gpu_strangers.h"
#include "agent/tools/status/views.h"

namespace bindd::cli {
namespace {

// Draws over the last frame, which flickers less than clearing it, and never scrolls.
std::string as_frame(std::string_view text, size_t rows) {
  std::vector<std::string_view> lines = split(text, '\n');
  lines.pop_back();
  const size_t shown = rows > 0 && lines.size() > rows ? rows - 1 : lines.size();
  std::string frame = "\x1b[H";
  for (size_t i = 0; i < shown; ++i) frame += fmt::format("\x1b[2K{}\n", lines[i]);
  if (shown < lines.size())
    frame += fmt::format("\x1b[2K({})\n",
                         count_of(static_cast<int64_t>(lines.size() - shown), "more line"));
  return frame + "\x1b[J";
}

void add_commands(const Invocation& invocation, HostStatus& status) {
  fetch_usage(invocation, status.jobs);
  read_commands(status.waiters);
}
void add_commands(const Invocation& invocation, Grant& grant) {
  fetch_usage(invocation, {&grant, 1});
}

struct StatusCommand : Command {
  JobStatusCall job_call;
  bool watch = false;
  std::optional<Path> svg;

  HostDescription host;
  Marks marks;

  void declare(Flags& flags) override {
    flags.add(job_call, /*except=*/{"detail", "mine", "brief"});
    flags.add({"watch", "", "show the answer again after every change"}, watch);
    flags.add({"svg", "[FILE]", "draw a picture, into FILE or on standard output"}, svg);
  }

  Result<int> run(const Invocation& invocation) override {
    const bool of_job = !job_call.job.id.empty();
    if (svg && (prints_json || of_job)) {
      return invalid(fmt::format("-svg draws the whole host, and cannot go with {}",
                                 prints_json ? "-json" : "-job"));
    }
    if (svg && watch && is_standard_output(*svg)) {
      return invalid("-watch with -svg needs a file to keep up to date: -svg FILE");
    }
    if (!of_job) return follow(invocation, HostStatusCall{.brief = !prints_json});
    BINDD_ASSIGN(const bool is_waiting, follow_waiter(invocation));
    return is_waiting ? 0 : follow(invocation, job_call);
  }

  // Shows the job for as long as it only waits. False once it is to be shown as a binding.
  Result<bool> follow_waiter(const Invocation& invocation) const {
    BINDD_ASSIGN(Agent agent, invocation.connect());
    for (std::string shown;; sleep(1)) {
      Result<WaiterInfo> waiter = agent.call(WaitingCall{.job = job_call.job});
      if (!waiter && waiter.error().kind == ErrorKind::kUnreachable) return waiter.error();
      if (!waiter) return false;
      // The caller's own waiter comes before another user's binding of the same id.
      const Result<Grant> held = agent.call(JobStatusCall{.job = job_call.job});
      if (held && (held->uid == geteuid() || waiter->uid != geteuid())) return false;
      read_commands({&*waiter, 1});
      if (encode(*waiter) == shown) continue;
      shown = encode(*waiter);
      BINDD_TRY(prints_json ? print_json(*waiter)
                            : show_text(waiter_text(*waiter, Screen::present(watch))));
      if (!watch) return true;
    }
  }

  // Watching ends with an error once the agent is gone for longer than the deadline, or the job is.
  template <typename Call>
  Result<int> follow(const Invocation& invocation, const Call& call) {
    BINDD_ASSIGN(Agent agent, invocation.connect());
    while (true) {
      auto status = agent.call(call, /*more=*/watch);
      BINDD_TRY(status);
      agent.client().set_timeout(std::nullopt);
      for (; status; status = agent.client().receive<typename Call::Answer>()) {
        if (!svg) add_commands(invocation, *status);
        if constexpr (std::same_as<Call, HostStatusCall>) fetch_gpu_strangers(invocation, *status);
        BINDD_TRY(prints_json ? print_json(*status) : show(invocation, *status));
        if (!watch) return 0;
      }
      if (status.error().kind != ErrorKind::kUnreachable) return status.error();
    }
  }

  Result<int> show(const Invocation& /*invocation*/, const Grant& grant) const {
    return show_text(grant_text(grant, Screen::present(watch)));
  }

  Result<int> show(const Invocation& invocation, const HostStatus& status) {
    // The tree changes only when a CPU is seen for the first time, or the site reclassifies cores.
    if (to_lower(status.topology) != to_lower(host.topology)) {
      BINDD_ASSIGN(host, invocation.call(TopologyCall{}));
    }
    marks.update(status);
    if (svg) return write_to(*svg, status_svg(host, status, marks));
    return show_text(status_text(host, status, marks, Screen::present(watch)));
  }

  Result<int> show_text(const std::string& text) const {
    if (!watch) return print(text);
    const Screen screen = Screen::present(watch);
    return print(screen.is_terminal ? as_frame(text, screen.rows) : text + '\n');
  }
};

}  // namespace

Verb status_verb() {
  return {
      .name = "status",
      .summary = "show the map of the host, and its jobs",
      .usage = "[-job ID] [-watch] [-svg [FILE]]",
      .description =
          "Draws the host with a character for each thread and a word for each core. A\n"
          "job's threads carry its letter. Then come the jobs, the waiters, the\n"
          "reservations and the largest request that fits. NO_COLOR turns colour off.",
      .example = "bindctl status",
      .command = make_command<StatusCommand>,
  };
}

}  // namespace bindd::cli
