#include "agent/tools/status/listing.h"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <map>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/base/time_text.h"

namespace bindd {
namespace {

int64_t count_letters(std::string_view topology, std::string_view letters) {
  return std::count_if(topology.begin(), topology.end(),
                       [&](char letter) { return letters.find(letter) != letters.npos; });
}

void add_job_warnings(const Grant& job, std::vector<std::string>& warnings) {
  const std::string name = job_name(job);
  if (!job.unbound.empty()) {
    warnings.push_back(fmt::format("{} is unbound: {}", name, printable(job.unbound)));
  }
  if (!job.overlaps.empty()) {
    warnings.push_back(fmt::format("{} overlaps {}", name, printable(join(job.overlaps, ", "))));
  }
}

}  // namespace

std::string headline(const HostDescription& host, const HostStatus& status) {
  const std::string letters = to_lower(host.topology);
  const int64_t sockets = count_letters(letters, "s");
  return fmt::format("{}{}, {}: {} free, {}", sockets > 0 ? count_of(sockets, "socket") + ", " : "",
                     count_of(count_letters(letters, "ce"), "core"),
                     count_of(std::ssize(host.cpus), "thread"), status.free.size(),
                     count_of(std::ssize(status.jobs), "job"));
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
      unit = "cores";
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

}  // namespace bindd
