#include "agent/enforce/watch_list.h"

#include <poll.h>
#include <sys/epoll.h>

#include <algorithm>

namespace bindd {

Result<ProcessWatch> ProcessWatch::open(const ProcessId& process, EventQueue& events,
                                        GrantNumber grant) {
  BINDD_ASSIGN(UniqueFd pidfd, open_process(process));
  BINDD_TRY(events.add(pidfd, EPOLLIN, grant));
  return ProcessWatch{process, std::move(pidfd), std::nullopt, QuotaShare::take()};
}

void WatchList::add(ProcessWatch watch) {
  const pid_t pid = watch.id.pid;
  watches_.insert_or_assign(pid, std::move(watch));
}

bool WatchList::watch(const ProcessId& process, std::optional<CpuSet> slot) {
  const Result<> room = check_quota();
  Result<ProcessWatch> opened = room ? ProcessWatch::open(process, *events_, grant_) : room.error();
  if (!opened) {
    if (opened.error().kind == ErrorKind::kNotFound || !may_be_alive(process)) return false;
    events_->announce_later(grant_);
    opened = ProcessWatch{process};
  }
  opened->slot = std::move(slot);
  add(*std::move(opened));
  return true;
}

void WatchList::remove(pid_t pid) {
  watches_.erase(pid);
  events_->announce(grant_);
}

std::vector<pid_t> WatchList::remove_ended() {
  std::vector<pollfd> requests;
  requests.reserve(watches_.size());
  for (const auto& [pid, watch] : watches_) {
    // poll() refuses more entries than the limit of open files, even empty ones.
    if (watch.pidfd) requests.push_back({watch.pidfd.get(), POLLIN, 0});
  }
  if (!requests.empty()) poll(requests.data(), requests.size(), 0);
  std::vector<pid_t> ended;
  auto request = requests.begin();
  for (const auto& [pid, entry] : watches_) {
    if (entry.pidfd ? (request++)->revents != 0 : !watch(entry.id, entry.slot))
      ended.push_back(pid);
  }
  for (const pid_t pid : ended) watches_.erase(pid);
  return ended;
}

std::vector<pid_t> WatchList::remove_first_ended() {
  std::vector<pid_t> ended;
  for (auto first = watches_.begin();
       first != watches_.end() && first->second.pidfd && has_ended(first->second.pidfd);
       first = watches_.erase(first)) {
    ended.push_back(first->first);
  }
  return ended;
}

bool WatchList::any_alive() const {
  return std::any_of(watches_.begin(), watches_.end(), [](const auto& entry) {
    const ProcessWatch& watch = entry.second;
    return watch.pidfd ? !has_ended(watch.pidfd) : may_be_alive(watch.id);
  });
}

bool WatchList::contains(const ProcessId& process) const {
  const auto watch = watches_.find(process.pid);
  return watch != watches_.end() && watch->second.id == process;
}

std::vector<ProcessId> WatchList::processes() const {
  std::vector<ProcessId> processes;
  processes.reserve(watches_.size());
  for (const auto& [pid, watch] : watches_) processes.push_back(watch.id);
  return processes;
}

// Each process is read once, since a job's processes may form one long line of descent.
std::map<pid_t, const ProcessWatch*> WatchList::nearest(std::span<const pid_t> pids) const {
  std::map<pid_t, const ProcessWatch*> found;
  for (pid_t pid : pids) {
    std::vector<pid_t> climbed;
    while (found.try_emplace(pid).second) {
      climbed.push_back(pid);
      const std::optional<ProcessStat> stat = find_process(pid);
      if (stat && contains(stat->id)) {
        found[pid] = &watches_.at(pid);
      } else if (stat) {
        pid = stat->parent;
      }
    }
    for (const pid_t descendant : climbed) found[descendant] = found[pid];
  }
  return found;
}

void WatchList::move_to(const CpuSet& cpus, const SlotMoves& moves) {
  if (cpus == cpus_ && moves.empty()) return;  // as for every rank that joins
  for (auto& [pid, watch] : watches_) {
    if (watch.slot) watch.slot = next_slot(*watch.slot, moves, cpus_, cpus);
  }
  cpus_ = cpus;
}

}  // namespace bindd
