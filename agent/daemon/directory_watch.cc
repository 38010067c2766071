#include "agent/daemon/directory_watch.h"

#include <sys/inotify.h>

#include <array>

namespace bindd {

DirectoryWatch::DirectoryWatch(std::vector<std::string> directories)
    : directories_(std::move(directories)), inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
  renew();
}

void DirectoryWatch::renew() {
  for (const std::string& directory : directories_) {
    inotify_add_watch(fd(), directory.c_str(),
                      IN_DELETE | IN_MOVE | IN_CLOSE_WRITE | IN_MOVE_SELF | IN_EXCL_UNLINK);
  }
}

bool DirectoryWatch::take_news() {
  bool concerns_us = false;
  uint32_t own_move = 0;
  alignas(inotify_event) std::array<char, 4096> block;
  for (ssize_t count = 0; (count = read(fd(), block.data(), block.size())) > 0;) {
    for (const char* next = block.data(); next < block.data() + count;) {
      const auto* event = reinterpret_cast<const inotify_event*>(next);
      const std::string_view name = event->len > 0 ? event->name : "";
      // The agent itself renames a new file into place.
      if (name.ends_with(".new")) own_move = event->cookie;
      const bool is_own = event->cookie != 0 && event->cookie == own_move;
      concerns_us |= !is_own && (name.empty() || name == "journal" || name == "reservations" ||
                                 name == "lock" || name.ends_with("sock"));
      next += sizeof *event + event->len;
    }
  }
  return concerns_us;
}

}  // namespace bindd
