// Watches the processes and cgroups whose end ends an acquired binding. A cgroup is gone when it is
// removed, not when it is empty. inotify on its parent reports the removal on cgroup v1 and v2.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>

#include "agent/enforce/descriptor_quota.h"
#include "agent/enforce/event_queue.h"
#include "agent/enforce/hierarchy.h"
#include "agent/model/enforcement.h"
#include "agent/model/process_id.h"

namespace bindd {

class Anchors {
 public:
  // This tag fires when a cgroup was removed. take_removed() then names the grants.
  static constexpr EventQueue::Tag kRemovalTag = EventQueue::kFirstSpecialTag;

  // Replaces the grant's earlier anchor. Returns kNotFound if the new anchor is already gone.
  Result<> watch(GrantNumber grant, const Anchor& anchor, const std::optional<Hierarchy>& cpusets,
                 EventQueue& events);
  void forget(GrantNumber grant);

  bool gone(GrantNumber grant) const;
  std::set<GrantNumber> take_removed();

 private:
  struct Watch {
    UniqueFd pidfd;
    QuotaShare share;
    std::string directory;
    ino_t inode = 0;  // tells this cgroup from a later cgroup of the same name
    int parent_watch = -1;

    bool cgroup_gone() const;
  };

  Result<> watch_cgroup(Watch& watch, EventQueue& events);
  void release_parent(int parent_watch);

  std::map<GrantNumber, Watch> watches_;
  UniqueFd inotify_;
  std::map<int, int> users_of_parent_;
};

}  // namespace bindd
