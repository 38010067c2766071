#include "cgroup/service_watch.h"

#include <sys/inotify.h>

#include "agent/base/text.h"

namespace bindd {

ServiceWatch::ServiceWatch(bool is_needed)
    : inotify_(is_needed ? inotify_init1(IN_CLOEXEC | IN_NONBLOCK) : -1) {}

Result<> ServiceWatch::add(GrantNumber grant, const std::string& service) {
  const int watch = inotify_add_watch(fd(), (service + "/cgroup.procs").c_str(), IN_MODIFY);
  if (watch < 0) return errno_error(ErrorKind::kEnforcement, "cannot watch " + printable(service));
  if (grants_by_watch_.try_emplace(watch, grant).first->second == grant) return Done{};
  return Error{ErrorKind::kEnforcement,
               fmt::format("{} is bound by grant {} already; release that grant first",
                           printable(service), grants_by_watch_.at(watch))};
}

void ServiceWatch::remove(GrantNumber grant) {
  std::erase_if(grants_by_watch_, [&](const auto& watch) {
    if (watch.second == grant) inotify_rm_watch(fd(), watch.first);
    return watch.second == grant;
  });
}

std::set<GrantNumber> ServiceWatch::take_news() {
  std::set<GrantNumber> grants;
  // The event of a watched file carries no name, so all events have one size.
  for (inotify_event event{}; read(fd(), &event, sizeof event) > 0;) {
    for (const auto& [watch, grant] : grants_by_watch_) {
      if ((event.mask & IN_Q_OVERFLOW) != 0 || (watch == event.wd && event.mask == IN_MODIFY))
        grants.insert(grant);
    }
  }
  return grants;
}

}  // namespace bindd
