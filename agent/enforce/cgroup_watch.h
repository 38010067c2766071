// Watches whether a grant's cgroup has processes. cgroup v2 reports that in cgroup.events. On v1,
// some members are watched, and the cgroup is listed again when those members have ended.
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

  // Opens cgroup.events, on cgroup v2. If that fails, the members are watched as on v1.
  Result<> open_events();

  const std::string& directory() const { return directory_; }
  WatchList& members() { return members_; }
  const WatchList& members() const { return members_; }
  // Asks the kernel, and makes sure that an event follows when the answer changes.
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
