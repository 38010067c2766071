// What a status has below its map: the jobs, the waiters, the reservations and the warnings.

#include <pwd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <map>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/cli/output.h"
#include "agent/tools/gpu_strangers.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

using enum Table::Style;

constexpr size_t kDeepestIndent = 3;

void add_job_warnings(const Grant& job, std::vector<std::string>& warnings) {
  const std::string name = job_name(job);
  if (!job.unbound.empty()) {
    warnings.push_back(fmt::format("{} is unbound: {}", name, printable(job.unbound)));
  }
  if (!job.overlaps.empty()) {
    warnings.push_back(fmt::format("{} overlaps {}", name, printable(join(job.overlaps, ", "))));
  }
}

std::vector<std::string> warnings_of(const HostStatus& status) {
  std::vector<std::string> warnings;
  if (status.mode == AgentMode::kObserving) {
    warnings.emplace_back("observing: nothing is refused or bound");
  } else if (status.mode == AgentMode::kDisabled) {
    warnings.emplace_back("disabled: every request succeeds, unbound");
  }
  for (const std::string& warning : status.warnings) warnings.push_back(printable(warning));
  if (!status.unknown.empty()) {
    warnings.push_back("running, but unknown to the agent: " +
                       printable(join(status.unknown, ", ")));
  }
  // One cause often troubles every job; it is said once.
  std::map<std::string, std::vector<std::string>> jobs_by_warning;
  for (const std::vector<Grant>* list : {&status.jobs, &status.reservations}) {
    for (const Grant& job : *list) {
      add_job_warnings(job, warnings);
      for (const std::string& warning : job.warnings) {
        jobs_by_warning[printable(warning)].push_back(job_name(job));
      }
    }
  }
  for (const auto& [warning, jobs] : jobs_by_warning) {
    warnings.push_back(fmt::format("{}: {}", join(jobs, ", "), warning));
  }
  return warnings;
}

// "gpu:0 A, gpu:1 free", by the marks of their innermost holders; empty on a host without GPUs.
std::string gpu_holders(const HostDescription& host, const HostStatus& status, const Marks& marks) {
  std::vector<std::string> gpus;
  for (const DeviceInfo& device : host.devices) {
    if (!device.gpu) continue;
    const std::string& name = device.names.at(0);
    std::string holder = "free";
    for (const std::vector<Grant>* list : {&status.reservations, &status.jobs}) {
      for (const Grant& grant : *list) {
        const bool holds = grant.state != GrantState::kSuspended && grant.active.value_or(true);
        if (holds && std::ranges::count(grant.gpus, name) > 0)
          holder = marks.label(marks.of(grant));
      }
    }
    gpus.push_back(fmt::format("{} {}", printable(name), holder));
  }
  return join(gpus, ", ");
}

std::string largest_requests(const HostStatus& status) {
  struct Named {
    std::string_view unit;
    char needs;  // without this letter the unit only stands in for another
    std::string_view noun;
  };
  constexpr std::array<Named, 7> kUnits = {{{"C", 'c', "core"},
                                            {"T", 't', "thread"},
                                            {"X", 'x', "L3 cache"},
                                            {"N", 'n', "NUMA node"},
                                            {"S", 's', "socket"},
                                            {"E", 'e', "efficiency core"},
                                            {"EX", 'x', "efficiency L3 cache"}}};
  const std::string letters = to_lower(status.topology);
  std::vector<std::string> requests;
  for (const auto& [unit, needs, noun] : kUnits) {
    const int64_t count = count_named(status.available, unit);
    if (count == 0 || letters.find(needs) == std::string::npos) continue;
    requests.push_back(fmt::format("{} ({})", count_of(count, noun), unit));
  }
  return requests.empty() ? "nothing" : join(requests, " or ");
}

// "2x4 C tight" for two slots of four cores: a binding without what is at its default.
std::string brief_request(std::string_view binding, int64_t slots) {
  std::string_view amount;
  std::string_view unit;
  std::string rest;
  for (const std::string_view pair : split(binding, ',')) {
    const size_t equals = pair.find('=');
    const std::string_view key = pair.substr(0, equals);
    const std::string_view value = pair.substr(equals + 1);
    if (equals == std::string_view::npos) {
      rest += fmt::format(",{}", pair);
    } else if (key == "bamount") {
      amount = value;
    } else if (key == "cores") {
      amount = value;
      unit = value == "1" ? "core" : "cores";
    } else if (key == "bunit") {
      unit = value;
    } else if (key == "bstrategy" || key == "bpolicy" || key == "btype" || key == "binstance") {
      if (value != "pack" && value != "slot" && value != "set") rest += fmt::format(" {}", value);
    } else {
      rest += fmt::format(" {}", pair);
    }
  }
  if (amount.empty()) return "-";
  return printable(
      fmt::format("{}{} {}{}", slots > 1 ? fmt::format("{}x", slots) : "", amount, unit, rest));
}

std::string age_of(int64_t since, const HostStatus& status) {
  return format_duration(std::max<int64_t>(status.now - since, 0) * 1000);
}

std::string more_text(size_t all, size_t shown) {
  return all > shown ? fmt::format("   and {} more\n", all - shown) : "";
}

std::string jobs_text(const HostStatus& status, size_t most, const Marks& marks,
                      const Screen& screen) {
  if (status.jobs.empty()) return "No jobs.\n";
  Table table({{""},
               {"JOB", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"CPUS", kWrapped},
               {"AGE", kRight},
               {"STATE"},
               {"ENFORCED"}});
  std::vector<const Grant*> grants;
  for (const auto& [lineage, job] : jobs_by_lineage(status)) {
    if (grants.size() == most) break;
    grants.push_back(job);
    const int mark = marks.of(*job);
    const std::string indent(std::min(lineage.size() - 1, kDeepestIndent), ' ');
    table.add({marked(marks.label(mark), mark, screen), indent + job_name(*job),
               user_name(job->uid), brief_request(job->binding, std::ssize(job->slots)),
               holding_text(*job), age_of(job->since, status), std::string(to_string(job->state)),
               std::string(to_string(job->enforcement))});
  }
  add_usage_columns(table, grants, screen.columns);
  return table.to_string(screen.columns) + more_text(status.jobs.size(), most);
}

std::string waiters_text(const HostStatus& status, size_t most, const Screen& screen) {
  if (status.waiters.empty()) return "";
  Table table({{"", kRight},
               {"WAITING", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"AGE", kRight},
               {"WAITS FOR"},
               {"PID", kRight}});
  const auto shown = std::span(status.waiters).first(std::min(most, status.waiters.size()));
  for (const WaiterInfo& waiter : shown) {
    const std::string_view parent = waiter.parent;
    table.add({fmt::to_string(waiter.place), printable(waiter.job), user_name(waiter.uid),
               fmt::format("{}{}{}", brief_request(waiter.binding, waiter.slots),
                           parent.empty() ? "" : " in ", printable(parent)),
               age_of(waiter.since, status), printable(waiter.waits_for),
               waiter.pid == 0 ? "-" : fmt::to_string(waiter.pid)});
  }
  std::vector<std::string> commands(shown.size());
  std::ranges::transform(shown, commands.begin(), &WaiterInfo::command);
  add_command_column(table, std::move(commands), screen.columns);
  return '\n' + table.to_string(screen.columns) + more_text(status.waiters.size(), most);
}

std::string reservation_text(const Grant& reservation, const Marks& marks, const Screen& screen) {
  std::vector<std::string> users;
  for (const uid_t uid : reservation.users.value_or(std::vector<uid_t>())) {
    users.push_back(user_name(uid));
  }
  const int mark = marks.of(reservation);
  const bool active = reservation.active.value_or(false);
  const std::string symbol = active ? marked(marks.label(mark), mark, screen)
                                    : fmt::to_string(static_cast<char>(Use::kPromised));
  const std::string indent(display_width(symbol) + 2, ' ');
  const std::string what =
      fmt::format("Reservation {}{}: {}{}{}", job_name(reservation), active ? " (active)" : "",
                  name_cpus(reservation.cpus), users.empty() ? "" : " for ", join(users, ", "));
  const std::string when = fmt::format("from {} until {}", reservation.from, reservation.until);
  return fmt::format("\n{}{}{}", hanging(symbol + "  ", printable(what), screen.columns),
                     hanging(indent, printable(when), screen.columns),
                     topology_text(indent, reservation.topology, screen));
}

}  // namespace

std::string topology_text(std::string_view label, std::string_view letters, const Screen& screen) {
  const std::string shown = cli::abridged(letters, "");
  return shown.empty() ? "" : hanging(label, printable(shown), screen.columns);
}

std::map<std::vector<GrantNumber>, const Grant*> jobs_by_lineage(const HostStatus& status) {
  std::map<GrantNumber, const Grant*> jobs;
  for (const Grant& job : status.jobs) jobs[job.grant] = &job;
  std::map<std::vector<GrantNumber>, const Grant*> by_lineage;
  for (const auto& [grant, job] : jobs) {
    std::vector<GrantNumber> lineage = {grant};
    for (auto above = jobs.find(job->parent_grant);
         above != jobs.end() && lineage.size() < jobs.size();
         above = jobs.find(above->second->parent_grant)) {
      lineage.insert(lineage.begin(), above->first);
    }
    by_lineage[lineage] = job;
  }
  return by_lineage;
}

std::string job_name(const Grant& grant) {
  const std::string_view source = grant.source;
  return printable(fmt::format("{}{}{}", source, source.empty() ? "" : ":", grant.job));
}

std::string holding_text(const Grant& job) {
  constexpr std::string_view kPrefix = "gpu:";
  GpuSet gpus;
  for (const std::string_view name : job.gpus) {
    if (!name.starts_with(kPrefix)) continue;
    if (const Result<GpuSet> number = GpuSet::parse(name.substr(kPrefix.size()))) gpus |= *number;
  }
  const std::string cpus = job.cpus.empty() ? "unbound" : job.cpus.to_string();
  return gpus.empty() ? cpus : fmt::format("{} {}{}", cpus, kPrefix, gpus);
}

std::string user_name(int64_t uid) {
  // A look-up may go to a directory server.
  static std::map<int64_t, std::string> names;
  const auto [name, is_new] = names.try_emplace(uid);
  if (is_new) {
    const passwd* user = getpwuid(static_cast<uid_t>(uid));
    name->second = user != nullptr ? printable(user->pw_name) : std::to_string(uid);
  }
  return name->second;
}

std::string lists_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                       const Screen& screen, size_t most_jobs) {
  std::string text =
      jobs_text(status, most_jobs, marks, screen) +
      waiters_text(status, most_jobs == SIZE_MAX ? SIZE_MAX : (most_jobs + 3) / 4, screen);
  for (const Grant& reservation : status.reservations) {
    text += reservation_text(reservation, marks, screen);
  }
  if (const std::string gpus = gpu_holders(host, status, marks); !gpus.empty()) {
    text += '\n' + hanging("GPUs: ", gpus, screen.columns);
    for (const GpuStranger& stranger : status.gpu_strangers)
      text += hanging("In use: ", cli::stranger_text(stranger, status), screen.columns);
  }
  if (std::ranges::any_of(status.jobs, &Grant::mem_bytes))
    text += fmt::format("\nMemory that no job holds: {}\n",
                        format_size(status.free_mem_bytes.value_or(0)));
  text += '\n' + hanging("Largest request that fits: ", largest_requests(status), screen.columns);
  if (!status.waiters.empty() && !status.free.empty())
    text += hanging("Note: ", "the queue may keep free cores back for its waiters", screen.columns);
  for (const std::string& warning : warnings_of(status)) {
    text += hanging("Warning: ", warning, screen.columns);
  }
  return text;
}

}  // namespace bindd
