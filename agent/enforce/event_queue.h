// One epoll descriptor for all that the tracker waits on. Each source carries a tag, as a rule its
// grant's number, and fires once for each change. Closing a source removes it.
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
  // The same within a second, for what cannot be looked at until a descriptor comes free.
  void announce_later(Tag tag);
  const std::set<Tag>& postponed() const { return postponed_; }

  int fd() const { return epoll_.get(); }
  // Each tag that fired. Never blocks.
  std::set<Tag> take();

 private:
  UniqueFd epoll_;
  UniqueFd bell_;
  UniqueFd timer_;
  std::set<Tag> announced_;
  std::set<Tag> postponed_;
};

}  // namespace bindd
