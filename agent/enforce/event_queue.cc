#include "agent/enforce/event_queue.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>
#include <utility>

namespace bindd {
namespace {

constexpr EventQueue::Tag kBell = UINT64_MAX;
constexpr EventQueue::Tag kTimer = UINT64_MAX - 1;
constexpr int kBatch = 64;

}  // namespace

Result<EventQueue> EventQueue::create() {
  EventQueue queue;
  queue.epoll_.reset(epoll_create1(EPOLL_CLOEXEC));
  queue.bell_.reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  queue.timer_.reset(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
  if (!queue.epoll_ || !queue.bell_ || !queue.timer_) {
    return errno_error(ErrorKind::kEnforcement, "cannot make an event queue");
  }
  BINDD_TRY(queue.add(queue.bell_, EPOLLIN, kBell));
  BINDD_TRY(queue.add(queue.timer_, EPOLLIN, kTimer));
  return queue;
}

Result<> EventQueue::add(const UniqueFd& source, uint32_t events, Tag tag) {
  epoll_event event{.events = events | EPOLLET, .data = {.u64 = tag}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, source.get(), &event) == 0) return Done{};
  return errno_error(ErrorKind::kEnforcement, "cannot watch a job: epoll_ctl");
}

void EventQueue::announce(Tag tag) {
  if (announced_.empty()) eventfd_write(bell_.get(), 1);
  announced_.insert(tag);
}

void EventQueue::announce_later(Tag tag) {
  constexpr itimerspec kInASecond{.it_value = {.tv_sec = 1}};
  if (postponed_.empty()) timerfd_settime(timer_.get(), 0, &kInASecond, nullptr);
  postponed_.insert(tag);
}

std::set<EventQueue::Tag> EventQueue::take() {
  std::set<Tag> tags = std::exchange(announced_, {});
  std::array<epoll_event, kBatch> events;
  for (int count = kBatch; count == kBatch;) {
    count = epoll_wait(epoll_.get(), events.data(), kBatch, 0);
    for (int i = 0; i < count; ++i) tags.insert(Tag{events[i].data.u64});
  }
  tags.erase(kBell);
  if (tags.erase(kTimer) > 0) tags.merge(std::exchange(postponed_, {}));
  return tags;
}

}  // namespace bindd
