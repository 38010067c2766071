// The command and the use of jobs: asking for them, and their columns.

#include "agent/enforce/usage.h"

#include <algorithm>
#include <climits>

#include "agent/base/text.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

std::string use_text(const Grant& job) {
  const std::optional<int64_t> percent = job.usage.percent();
  return percent ? fmt::format("{}%", *percent) : "-";
}

// "312M of 1G", by its peak.
std::string memory_text(const Grant& job) {
  if (job.mem_bytes == 0) return "-";
  const int64_t peak = job.usage.peak_mem_bytes;
  return fmt::format("{}{}{}", peak > 0 ? format_size(peak) + " of " : "",
                     format_size(job.mem_bytes), job.usage.oom_kills > 0 ? ", OOM" : "");
}

std::string command_text(std::string_view words, int columns) {
  constexpr std::string_view kMore = "...";
  const std::string command = printable(words);
  if (display_width(command) <= columns) return command.empty() ? "-" : command;
  std::string_view shown = command;
  while (display_width(shown) + std::ssize(kMore) > columns) {
    while ((shown.back() & 0xc0) == 0x80) shown.remove_suffix(1);  // UTF-8
    shown.remove_suffix(1);
  }
  return fmt::format("{}{}", shown, kMore);
}

}  // namespace

void add_command_column(Table& table, std::vector<std::string> commands, int width) {
  constexpr int kNarrowest = 8;
  // The last heading is flush right, so its line is as wide as the table.
  const int beside = std::max(width - display_width(table.lines(INT_MAX).front()) - 2, kNarrowest);
  const int columns = table.fits(width - kNarrowest - 2) ? beside : width - Table::kFoldIndent;
  for (std::string& command : commands) command = command_text(command, columns);
  table.add_column({"COMMAND"}, std::move(commands));
}

void read_commands(std::span<WaiterInfo> waiters) {
  for (WaiterInfo& waiter : waiters) {
    // In another pid namespace, the pid is another process's.
    const std::optional<ProcessStat> process = find_process({waiter.pid, waiter.pid_start});
    if (!process) continue;
    if (process->state == 'T') waiter.waits_for = "SIGCONT";
    // The words lie in the process's memory, which may be locked while it waits for a disk.
    if (process->state != 'D') waiter.command = command_of(process->id);
  }
}

void fetch_usage(const cli::Invocation& invocation, std::span<Grant> jobs) {
  if (jobs.empty()) return;
  Result<Agent> agent = invocation.connect();
  while (agent && !jobs.empty()) {
    const std::span<Grant> some = jobs.first(std::min(jobs.size(), UsageCall::kMostGrants));
    jobs = jobs.subspan(some.size());
    UsageCall call;
    for (const Grant& job : some) call.grants.push_back(job.grant);
    Result<UsageOfJobs> answer = agent->call(call);
    if (!answer) return;
    for (auto& [grant, usage] : answer->jobs) {
      const auto job = std::ranges::find(some, grant, &Grant::grant);
      if (job != some.end()) job->usage = std::move(usage);
    }
  }
}

void add_usage_columns(Table& table, std::span<const Grant* const> jobs, int width) {
  const auto has_any = [](const Grant* job) {
    return job->usage.cpu_time || !job->usage.command.empty();
  };
  std::vector<std::string> cells(jobs.size());
  if (std::ranges::any_of(jobs, [](const Grant* job) { return job->mem_bytes > 0; })) {
    std::ranges::transform(jobs, cells.begin(), [](const Grant* job) { return memory_text(*job); });
    table.add_column({"MEMORY", Table::Style::kRight}, cells);
  }
  if (std::ranges::none_of(jobs, has_any)) return;
  std::ranges::transform(jobs, cells.begin(), [](const Grant* job) { return use_text(*job); });
  table.add_column({"USE", Table::Style::kRight}, cells);
  std::ranges::transform(jobs, cells.begin(), [](const Grant* job) { return job->usage.command; });
  add_command_column(table, std::move(cells), width);
}

}  // namespace bindd
