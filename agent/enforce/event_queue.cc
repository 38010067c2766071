#include "agent/enforce/event_queue.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>

namespace bindd {
namespace {

constexpr EventQueue::Tag kBell = UINT64_MAX;
constexpr int kBatch = 64;

}  // namespace

Result<EventQueue> EventQueue::create() {
  EventQueue queue;
  queue.epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
  queue.bell_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!queue.epoll_ || !queue.bell_) {
    return errno_error(ErrorKind::kEnforcement, "cannot make an event queue");
  }
  BINDD_TRY(queue.add(queue.bell_, EPOLLIN, kBell));
  return queue;
}

Result<> EventQueue::add(const UniqueFd& source, uint32_t events, Tag tag) {
  epoll_event event{.events = events | EPOLLET, .data = {.u64 = tag}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, source.get(), &event) == 0) return Done{};
  return errno_error(ErrorKind::kEnforcement, "cannot watch a job: epoll_ctl");
}

void EventQueue::announce(Tag tag) {
  if (announced_.empty()) eventfd_write(bell_.get(), 1);
  announced_.push_back(tag);
}

std::vector<EventQueue::Tag> EventQueue::take() {
  std::vector<Tag> tags = std::exchange(announced_, {});
  std::array<epoll_event, kBatch> events;
  for (int count = kBatch; count == kBatch;) {
    count = epoll_wait(epoll_.get(), events.data(), kBatch, 0);
    for (int i = 0; i < count; ++i) {
      if (const Tag tag = events[i].data.u64; tag != kBell) tags.push_back(tag);
    }
  }
  std::sort(tags.begin(), tags.end());
  tags.erase(std::unique(tags.begin(), tags.end()), tags.end());
  return tags;
}

}  // namespace bindd
