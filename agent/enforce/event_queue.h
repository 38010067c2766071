// One epoll descriptor for everything that the tracker waits on. Each source has a tag, usually its
// grant's number, and fires once for each change. Closing a source removes it from the queue.
#pragma once

#include <cstdint>
#include <set>

#include "agent/base/file.h"
#include "agent/base/result.h"

namespace bindd {

class EventQueue {
 public:
  using Tag = uint64_t;
  // No grant has this number, or any above it.
  static constexpr Tag kFirstSpecialTag = UINT64_MAX - 2;

  static Result<EventQueue> create();

  // `events` is EPOLLIN or EPOLLPRI.
  Result<> add(const UniqueFd& source, uint32_t events, Tag tag);
  // Reports a change for which the kernel has no event.
  void announce(Tag tag);
  // Like announce(), but within a second. It retries a check that found no free descriptor.
  void announce_later(Tag tag);
  const std::set<Tag>& postponed() const { return postponed_; }

  int fd() const { return epoll_.get(); }
  // Returns each tag that fired. Never blocks.
  std::set<Tag> take();

 private:
  UniqueFd epoll_;
  UniqueFd bell_;
  UniqueFd timer_;
  std::set<Tag> announced_;
  std::set<Tag> postponed_;
};

}  // namespace bindd
