// One epoll descriptor for all that an enforcer waits on. Each source carries a tag, as a rule its
// grant's number, and fires once for each change. Closing a source removes it.
#pragma once

#include <cstdint>
#include <vector>

#include "agent/base/file.h"
#include "agent/base/result.h"

namespace bindd {

class EventQueue {
 public:
  using Tag = uint64_t;
  // No grant has this number, or any above it.
  static constexpr Tag kFirstSpecialTag = UINT64_MAX - 1;

  static Result<EventQueue> create();

  // `events` is EPOLLIN or EPOLLPRI.
  Result<> add(const UniqueFd& source, uint32_t events, Tag tag);
  // Reports a change for which the kernel has no event.
  void announce(Tag tag);

  int fd() const { return epoll_.get(); }
  // Each tag that fired, once. Never blocks.
  std::vector<Tag> take();

 private:
  UniqueFd epoll_;
  UniqueFd bell_;
  std::vector<Tag> announced_;
};

}  // namespace bindd
