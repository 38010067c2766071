#include "agent/enforce/cgroup_watch.h"

#include <sys/epoll.h>

#include <array>
#include <set>
#include <string_view>

#include "agent/enforce/hierarchy.h"

namespace bindd {
namespace {

// One live member proves that the cgroup is not empty; a few save looking again as each ends.
constexpr size_t kMembersToWatch = 16;
constexpr int kMostListings = 16;

}  // namespace

Result<> CgroupWatch::open_events() {
  UniqueFd file(open((directory_ + "/cgroup.events").c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error(ErrorKind::kEnforcement, "cannot watch cgroup.events");
  BINDD_TRY(events_->add(file, EPOLLPRI, grant_));
  events_file_ = std::move(file);
  share_ = QuotaShare::take();
  return Done{};
}

bool CgroupWatch::has_processes() {
  if (members_.any_alive()) return true;
  if (!events_file_) return watch_members();
  std::array<char, 128> text;
  const ssize_t size = pread(events_file_.get(), text.data(), text.size(), 0);
  return size > 0 && std::string_view(text.data(), size).starts_with("populated 1");
}

// Lists the members again if one ended before it was watched, since it may have forked first.
bool CgroupWatch::watch_members() {
  if (!check_descriptors()) {
    events_->announce_later(grant_);
    return true;
  }
  std::set<pid_t> tried;
  for (int listing = 0; listing < kMostListings; ++listing) {
    const size_t tried_before = tried.size();
    size_t watching = 0;
    for (const pid_t pid : processes_below(directory_)) {
      if (watching == kMembersToWatch || !tried.insert(pid).second) continue;
      const std::optional<ProcessStat> member = find_process(pid);
      if (member && members_.watch(member->id)) ++watching;
    }
    if (watching > 0) return true;
    if (tried.size() == tried_before) return false;
  }
  events_->announce(grant_);
  return true;
}

}  // namespace bindd
