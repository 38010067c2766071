// Whether a grant's cgroup has processes. cgroup v2 tells of that in cgroup.events; on v1, some of
// the members are watched, and the cgroup is listed again when they have ended.
#pragma once

#include <string>
#include <utility>

#include "agent/enforce/watch_list.h"

namespace bindd {

class CgroupWatch {
 public:
  CgroupWatch(EventQueue& events, GrantNumber grant, const CpuSet& cpus, std::string directory)
      : events_(&events),
        grant_(grant),
        directory_(std::move(directory)),
        members_(events, grant, cpus) {}

  // For cgroup v2. If it fails, the members are watched as on v1.
  Result<> open_events();

  const std::string& directory() const { return directory_; }
  WatchList& members() { return members_; }
  const WatchList& members() const { return members_; }
  // Looks at the kernel, and sees to it that an event follows when the answer changes.
  bool has_processes();

 private:
  bool watch_members();

  EventQueue* events_;
  GrantNumber grant_;
  std::string directory_;
  WatchList members_;
  UniqueFd events_file_;
  QuotaShare share_;
};

}  // namespace bindd
