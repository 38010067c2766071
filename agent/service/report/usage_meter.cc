#include "agent/service/report/usage_meter.h"

#include <algorithm>

#include "agent/enforce/hierarchy.h"

namespace bindd {
namespace {

// A process this young has used next to nothing, so a job's start need not wait for a reading.
constexpr Milliseconds kJustStarted = 50;
// After a restart, a process counts whole if it is no older than its binding by more than this.
constexpr Milliseconds kTimeToAsk = 1000;
// A reading that holds up a call gives up after so many files, of which a process has two or more.
constexpr size_t kMostFilesAtOnce = 1024;

void add_time(std::optional<Milliseconds>& sum, std::optional<Milliseconds> time, int sign = 1) {
  sum = sum && time ? std::optional(*sum + sign * *time) : std::nullopt;
}

bool descends_from(const ProcessId& process, const std::vector<ProcessId>& roots) {
  if (roots.empty()) return false;
  // No process is older than its parent, so the climb ends at one that is older than every root.
  const uint64_t earliest = std::ranges::min(roots, {}, &ProcessId::start_time).start_time;
  for (auto stat = find_process(process); stat && stat->id.start_time >= earliest;) {
    stat = find_process(stat->parent);
    if (stat && std::ranges::count(roots, stat->id) > 0) return true;
  }
  return false;
}

bool is_covered(const ProcessId& process, const std::vector<ProcessId>& roots) {
  return std::ranges::count(roots, process) > 0 || descends_from(process, roots);
}

std::vector<ProcessId> sorted(std::vector<ProcessId> processes) {
  std::ranges::sort(processes);
  return processes;
}

}  // namespace

UsageMeter::Account& UsageMeter::account_of(const Binding& binding) {
  const auto [entry, is_new] = accounts_.try_emplace(binding.grant, Account{binding.parent});
  if (const Binding* parent = ledger_.find(binding.parent); parent && is_new) account_of(*parent);
  return entry->second;
}

bool UsageMeter::has_counter(Account& account) {
  if (const Time counted = account.cgroup.empty() ? Time() : cpu_time_of(account.cgroup))
    account.cgroup_latest = counted;
  return account.cgroup_latest.has_value();
}

GrantNumber UsageMeter::ancestor_counting(const Binding& binding, const ProcessId& process) {
  const std::string& cgroup = binding.presence.cgroup.directory;
  for (const Binding* above = ledger_.find(binding.parent); above;
       above = ledger_.find(above->parent)) {
    Account& account = account_of(*above);
    if (has_counter(account) ? cgroup.empty() || is_within(cgroup, account.cgroup)
                             : descends_from(process, account.roots)) {
      return above->grant;
    }
  }
  return kNoGrant;
}

void UsageMeter::note_attachment(const Binding& binding, const ProcessId& process, Moment now) {
  if (binding.is_lingering()) return;
  Account& account = account_of(binding);
  if (account.command.words.empty()) {
    account.command = {command_of(process), effective_uid_of(process.pid).value_or(0)};
    account.counted_by = ancestor_counting(binding, process);
  }
  if (const CgroupRecord& cgroup = binding.presence.cgroup; cgroup.directory != account.cgroup) {
    account.cgroup = cgroup.directory;
    if (account.cgroup_latest) account.cgroup_before.reset();
    if (cgroup.in_place) add_time(account.cgroup_before, cpu_time_of(account.cgroup));
  }
  if (!account.settled || is_covered(process, account.roots)) return;
  account.roots.push_back(process);
  if (now.since_boot - start_of(process) > kJustStarted)
    add_time(account.settled, quick_time_of(process, binding.owner), -1);
}

void UsageMeter::note_processes(const Binding& binding) {
  const auto entry = accounts_.find(binding.grant);
  if (entry == accounts_.end()) return;
  Account& account = entry->second;
  const std::vector<ProcessId> present = sorted(binding.presence.processes);
  const size_t gone = std::erase_if(account.roots, [&](const ProcessId& root) {
    if (std::ranges::binary_search(present, root)) return false;
    if (account.settled) add_time(account.settled, quick_time_of(root, binding.owner));
    return true;
  });
  if (binding.presence.cgroup.in_place) has_counter(account);
  if (gone > 0 && 2 * present.size() > kMostFilesAtOnce) account.settled.reset();
  if (gone == 0 || !account.settled) return;
  // Those that outlive them count from their own starts.
  const std::vector<ProcessId> counted = sorted(account.roots);
  for (const ProcessId& process : binding.presence.processes) {
    if (!std::ranges::binary_search(counted, process) && !descends_from(process, account.roots))
      account.roots.push_back(process);
  }
}

void UsageMeter::recover(const Binding& binding) {
  const Presence& presence = binding.presence;
  if (binding.is_lingering() ||
      (presence.processes.empty() && presence.enforcement == Enforcement::kNone)) {
    return;
  }
  Account& account = account_of(binding);
  account.cgroup = presence.cgroup.directory;
  if (account.cgroup.empty() || presence.cgroup.in_place) account.cgroup_before.reset();
  refresh_command(account, binding);
  for (const ProcessId& process : presence.processes) {
    if (!descends_from(process, presence.processes)) account.roots.push_back(process);
  }
  if (!account.roots.empty())
    account.counted_by = ancestor_counting(binding, account.roots.front());
  // Only the process that a `run` began with is known to have all of its time, and no other.
  const Milliseconds asked = binding.since.since_boot - binding.queued;
  if (!binding.lifetime.ends_when_empty || account.roots.size() != 1 ||
      std::clamp(start_of(account.roots.front()), asked - kTimeToAsk, asked) !=
          start_of(account.roots.front())) {
    account.settled.reset();
  }
}

void UsageMeter::refresh_command(Account& account, const Binding& binding) {
  const std::vector<ProcessId>& all =
      account.roots.empty() ? binding.presence.processes : account.roots;
  const std::optional<ProcessStat> first = all.empty() ? std::nullopt : find_process(all.front());
  account.command.is_current = false;
  // The words lie in the process's memory, which may be locked while it waits for a disk.
  if (!first || first->state == 'D') return;
  if (std::string words = command_of(first->id); !words.empty())
    account.command = {std::move(words), effective_uid_of(first->id.pid).value_or(0), true};
}

JobCommand UsageMeter::read_command(const Binding& binding) {
  const auto entry = accounts_.find(binding.grant);
  Account closed;  // a binding that lingers still has a command
  Account& account = entry == accounts_.end() ? closed : entry->second;
  refresh_command(account, binding);
  return account.command;
}

void UsageMeter::hurry(CpuTimeWalk& walk, uid_t owner) {
  size_t& files = files_read_[owner];
  while ((is_patient_ || files < kMostFilesAtOnce) && walk.step()) ++files;
}

UsageMeter::Time UsageMeter::quick_time_of(const ProcessId& process, uid_t owner) {
  CpuTimeWalk walk(tree_);
  walk.add(process);
  hurry(walk, owner);
  return walk.time();
}

void UsageMeter::add_own_time(Reading& reading, Account& account) {
  if (has_counter(account)) {
    add_time(reading.sum, account.cgroup_latest);
    add_time(reading.sum, account.cgroup_before, -1);
    return;
  }
  add_time(reading.sum, account.settled);
  if (!reading.sum) return;
  for (const ProcessId& root : account.roots) reading.walk.add(root);
}

std::optional<Milliseconds> UsageMeter::Reading::cpu_time() const {
  Time time = sum;
  add_time(time, walk.time());
  return time ? Time(std::max<Milliseconds>(*time, 0)) : time;
}

UsageMeter::Reading UsageMeter::begin_reading(const Binding& binding) {
  const auto own = accounts_.find(binding.grant);
  if (own == accounts_.end()) return {std::nullopt, {}, CpuTimeWalk(tree_)};
  Reading reading{own->second.descendants, {binding.grant}, CpuTimeWalk(tree_)};
  for (const GrantNumber grant : ledger_.descendants_of(binding.grant)) {
    const auto below = accounts_.find(grant);
    if (below != accounts_.end() && !ledger_.is_within(below->second.counted_by, binding.grant))
      reading.accounts.push_back(grant);
  }
  return reading;
}

bool UsageMeter::go_on(Reading& reading) {
  if (reading.walk.step()) return true;
  if (reading.accounts.empty()) return false;
  const auto next = accounts_.find(reading.accounts.back());
  reading.accounts.pop_back();
  if (next != accounts_.end()) add_own_time(reading, next->second);
  return true;
}

Usage UsageMeter::finish(const Binding& binding) {
  auto entry = accounts_.extract(binding.grant);
  if (!entry) return {};
  Account& account = entry.mapped();
  Reading reading{0, {}, CpuTimeWalk(tree_)};
  add_own_time(reading, account);
  hurry(reading.walk, binding.owner);
  const Time own = reading.cpu_time();
  for (auto above = accounts_.find(account.parent);
       above != accounts_.end() && above->first != account.counted_by;
       above = accounts_.find(above->second.parent)) {
    add_time(above->second.descendants, own);
  }
  refresh_command(account, binding);
  Usage usage{std::move(account.command), own};
  add_time(usage.cpu_time, account.descendants);
  return usage;
}

}  // namespace bindd
