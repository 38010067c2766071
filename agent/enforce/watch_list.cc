#include "agent/enforce/watch_list.h"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>

#include "agent/enforce/masks.h"

namespace bindd {

Result<WatchList::Entry> WatchList::open(const ProcessId& process, EventQueue& events,
                                         GrantNumber grant) {
  BINDD_ASSIGN(UniqueFd pidfd, open_process(process));
  BINDD_TRY(events.add(pidfd, EPOLLIN, grant));
  return Entry{process, std::move(pidfd), std::nullopt};
}

void WatchList::add(Entry entry) {
  const pid_t pid = entry.id.pid;
  entries_.insert_or_assign(pid, std::move(entry));
}

bool WatchList::watch(const ProcessId& process, EventQueue& events, GrantNumber grant) {
  Result<Entry> entry = open(process, events, grant);
  if (!entry) return false;
  if (!contains(process)) add(*std::move(entry));
  return true;
}

void WatchList::remove_ended() {
  std::vector<pollfd> requests;
  requests.reserve(entries_.size());
  for (const auto& [pid, entry] : entries_) requests.push_back({entry.pidfd.get(), POLLIN, 0});
  if (requests.empty() || poll(requests.data(), requests.size(), 0) <= 0) return;
  auto entry = entries_.begin();
  for (const pollfd& request : requests) {
    entry = request.revents != 0 ? entries_.erase(entry) : std::next(entry);
  }
}

bool WatchList::any_alive() const {
  return std::any_of(entries_.begin(), entries_.end(),
                     [](const auto& entry) { return !has_ended(entry.second.pidfd); });
}

bool WatchList::contains(const ProcessId& process) const {
  const auto entry = entries_.find(process.pid);
  return entry != entries_.end() && entry->second.id == process;
}

std::vector<ProcessId> WatchList::processes() const {
  std::vector<ProcessId> processes;
  processes.reserve(entries_.size());
  for (const auto& [pid, entry] : entries_) processes.push_back(entry.id);
  return processes;
}

const WatchList::Entry* WatchList::nearest(pid_t pid) const {
  for (auto stat = find_process(pid); stat; stat = find_process(stat->parent)) {
    if (contains(stat->id)) return &entries_.at(stat->id.pid);
  }
  return nullptr;
}

std::optional<CpuSet> WatchList::slot_of(pid_t pid) const {
  const Entry* entry = nearest(pid);
  return entry != nullptr ? entry->slot : std::nullopt;
}

void WatchList::move_slots(const CpuSet& from, const CpuSet& to) {
  for (auto& [pid, entry] : entries_) {
    if (entry.slot) entry.slot = translate(*entry.slot, from, to);
  }
}

}  // namespace bindd
