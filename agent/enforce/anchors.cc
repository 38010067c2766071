#include "agent/enforce/anchors.h"

#include <linux/magic.h>
#include <sys/epoll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <array>

#include "agent/base/text.h"
#include "agent/enforce/process.h"

namespace bindd {
namespace {

// 0 unless it is a directory.
ino_t inode_of(const std::string& directory) {
  struct stat status{};
  return stat(directory.c_str(), &status) == 0 && S_ISDIR(status.st_mode) ? status.st_ino : 0;
}

bool is_cgroup(const std::string& directory) {
  struct statfs filesystem{};
  return inode_of(directory) != 0 && statfs(directory.c_str(), &filesystem) == 0 &&
         (filesystem.f_type == CGROUP_SUPER_MAGIC || filesystem.f_type == CGROUP2_SUPER_MAGIC);
}

// On cgroup v1 a scheduler may track its jobs in any hierarchy.
Result<std::string> find_cgroup(std::string_view name, const std::optional<Hierarchy>& cpusets) {
  const Hierarchy top{.mount = "/sys/fs/cgroup"};
  BINDD_ASSIGN(const std::string plain, top.directory(name));
  std::vector<std::string> candidates{plain};
  if (cpusets) {
    if (Result<std::string> directory = cpusets->directory(name)) candidates.push_back(*directory);
  }
  if (!is_cgroup(top.mount)) {
    for (const std::string& mount : child_cgroups(top.mount)) {
      candidates.push_back(mount + plain.substr(top.mount.size()));
    }
  }
  for (const std::string& directory : candidates) {
    if (is_cgroup(directory)) return directory;
  }
  BINDD_TRY(check_descriptors());
  return Error{ErrorKind::kNotFound, fmt::format("there is no cgroup {}", quote(name))};
}

}  // namespace

bool Anchors::Watch::cgroup_gone() const {
  return !directory.empty() && inode_of(directory) != inode;
}

Result<> Anchors::watch(GrantNumber grant, const Anchor& anchor,
                        const std::optional<Hierarchy>& cpusets, EventQueue& events) {
  Watch watch;
  if (anchor.process) {
    BINDD_ASSIGN(watch.pidfd, open_process(*anchor.process));
    BINDD_TRY(events.add(watch.pidfd, EPOLLIN, grant));
    watch.share = QuotaShare::take();
  }
  if (!anchor.cgroup.empty()) {
    BINDD_ASSIGN(watch.directory, find_cgroup(anchor.cgroup, cpusets));
    BINDD_TRY(watch_cgroup(watch, events));
  }
  forget(grant);
  watches_.emplace(grant, std::move(watch));
  return Done{};
}

Result<> Anchors::watch_cgroup(Watch& watch, EventQueue& events) {
  if (!inotify_) {
    UniqueFd inotify(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
    if (!inotify) return errno_error(ErrorKind::kEnforcement, "cannot watch a cgroup: inotify");
    BINDD_TRY(events.add(inotify, EPOLLIN, kRemovalTag));
    inotify_ = std::move(inotify);
  }
  const std::string parent = parent_of(watch.directory);
  watch.parent_watch = inotify_add_watch(inotify_.get(), parent.c_str(), IN_DELETE | IN_ONLYDIR);
  if (watch.parent_watch < 0) return errno_error(ErrorKind::kEnforcement, printable(parent));
  ++users_of_parent_[watch.parent_watch];
  watch.inode = inode_of(watch.directory);
  if (watch.inode != 0) return Done{};
  release_parent(watch.parent_watch);
  return Error{ErrorKind::kNotFound, fmt::format("the cgroup {} is gone", quote(watch.directory))};
}

void Anchors::release_parent(int parent_watch) {
  if (parent_watch < 0 || --users_of_parent_[parent_watch] > 0) return;
  users_of_parent_.erase(parent_watch);
  inotify_rm_watch(inotify_.get(), parent_watch);
}

void Anchors::forget(GrantNumber grant) {
  const auto watch = watches_.find(grant);
  if (watch == watches_.end()) return;
  release_parent(watch->second.parent_watch);
  watches_.erase(watch);
}

bool Anchors::gone(GrantNumber grant) const {
  const auto found = watches_.find(grant);
  if (found == watches_.end()) return false;
  const Watch& watch = found->second;
  return (watch.pidfd && has_ended(watch.pidfd)) || watch.cgroup_gone();
}

std::set<GrantNumber> Anchors::take_removed() {
  // Looking at every anchor is right even if the kernel's queue overflowed.
  std::array<char, 4096> unread;
  while (read(inotify_.get(), unread.data(), unread.size()) > 0) {
  }
  std::set<GrantNumber> grants;
  for (const auto& [grant, watch] : watches_) {
    if (watch.cgroup_gone()) grants.insert(grant);
  }
  return grants;
}

}  // namespace bindd
