#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/status/views.h"

namespace bindd::cli {
namespace {

// The newest come first, so more than this would scroll them off a terminal.
constexpr int kJobsOnAScreen = 20;

std::string local_time(int64_t seconds) {
  const time_t time = seconds;
  tm fields{};
  std::array<char, 32> text{};
  if (localtime_r(&time, &fields)) strftime(text.data(), text.size(), "%m-%d %H:%M", &fields);
  return text.data();
}

std::string history_text(const std::vector<Grant>& jobs, int width) {
  using enum Table::Style;
  Table table({{"JOB", kWrapped},
               {"USER"},
               {"CPUS", kWrapped},
               {"ENDED"},
               {"QUEUED", kRight},
               {"RAN", kRight}});
  std::vector<const Grant*> rows;
  for (const Grant& job : jobs) {
    const int64_t ended = job.ended.value_or(job.since);
    table.add({job_name(job), user_name(job.uid), holding_text(job), local_time(ended),
               format_duration(job.usage.queued.value_or(0) / 1000 * 1000),
               (job.ended_unseen ? ">=" : "") +
                   format_duration(std::max<int64_t>(ended - job.since, 0) * 1000)});
    rows.push_back(&job);
  }
  add_usage_columns(table, rows, width);
  const bool any_unseen = std::ranges::any_of(jobs, &Grant::ended_unseen);
  return table.to_string(width) +
         (any_unseen ? ">= marks a job that ended while the agent was down.\n" : "");
}

// The agent gives a page at a time.
Result<EndedJobs> fetch_history(const Invocation& invocation, HistoryCall call) {
  BINDD_TRY(call.check());
  BINDD_ASSIGN(Agent agent, invocation.connect());
  EndedJobs all;
  std::set<GrantNumber> starts;  // a number comes twice if the agent has lost its journal
  const int wanted = call.last.value_or(INT_MAX);
  while (std::ssize(all.jobs) < wanted) {
    call.last = wanted - static_cast<int>(all.jobs.size());
    BINDD_ASSIGN(EndedJobs page, agent.call(call));
    if (page.jobs.empty()) break;
    std::ranges::move(page.jobs, std::back_inserter(all.jobs));
    if (!starts.insert(all.jobs.back().grant).second) break;
    call.before = all.jobs.back().grant;
  }
  return all;
}

struct HistoryCommand : Command {
  HistoryCall call;

  void declare(Flags& flags) override { flags.add(call, /*except=*/{"before"}); }
  Result<int> run(const Invocation& invocation) override {
    winsize screen{};
    const bool is_terminal = !prints_json && ioctl(STDOUT_FILENO, TIOCGWINSZ, &screen) == 0;
    const bool is_cut = is_terminal && !call.last;
    if (is_cut) call.last = kJobsOnAScreen + 1;
    BINDD_ASSIGN(EndedJobs answer, fetch_history(invocation, call));
    if (prints_json) return print_json(answer);
    if (answer.jobs.empty()) {
      return print(call.job.id.empty() ? "No job has ended yet.\n"
                                       : fmt::format("No job {} has ended.\n", quote(call.job.id)));
    }
    const bool has_more = is_cut && answer.jobs.size() > kJobsOnAScreen;
    if (has_more) answer.jobs.pop_back();
    const bool shortens = screen.ws_col > 0 && call.job.id.empty();
    return print(history_text(answer.jobs, shortens ? screen.ws_col : INT_MAX) +
                 (has_more ? "There are older jobs: -last N shows more.\n" : ""));
  }
};

}  // namespace

Verb history_verb() {
  return {
      .name = "history",
      .summary = "show the jobs that have ended",
      .usage = "[-job ID] [-last N]",
      .description =
          "Shows where each ended job ran, how long it queued, its command, and how much of\n"
          "its CPUs it used, where the kernel can tell. The newest come first.",
      .example = "bindctl history -last 5",
      .command = make_command<HistoryCommand>,
  };
}

}  // namespace bindd::cli
