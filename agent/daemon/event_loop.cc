#include "agent/daemon/event_loop.h"

#include <algorithm>
#include <cerrno>
#include <ctime>

namespace bindd {
namespace {

// The default is a quarter of a second.
constexpr uint64_t kTimerAccuracyUs = 1000;

Milliseconds read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

Result<> check(int status) {
  if (status >= 0) return Done{};
  errno = -status;
  return errno_error(ErrorKind::kUnreachable, "the event loop");
}

}  // namespace

Moment read_clocks() { return {read_clock(CLOCK_REALTIME), read_clock(CLOCK_BOOTTIME)}; }

void EventSource::set_events(uint32_t events) {
  sd_event_source_set_io_events(source_.get(), events);
}

void EventSource::make_urgent() {
  sd_event_source_set_priority(source_.get(), SD_EVENT_PRIORITY_IMPORTANT);
}

void EventSource::set_time(std::optional<Milliseconds> time) {
  if (time) {
    const uint64_t wanted = std::max<Milliseconds>(*time, 0) * 1000;
    uint64_t present = 0;
    sd_event_source_get_time(source_.get(), &present);
    if (wanted != present) sd_event_source_set_time(source_.get(), wanted);
  }
  sd_event_source_set_enabled(source_.get(), time ? SD_EVENT_ONESHOT : SD_EVENT_OFF);
}

bool EventSource::is_set() const { return sd_event_source_get_enabled(source_.get(), nullptr) > 0; }

// Never an error, which would silently disable the source.
int EventSource::dispatch(void* callback, uint32_t events) {
  const Callback copy = *static_cast<Callback*>(callback);
  copy(events);
  return 0;
}

Result<EventLoop> EventLoop::create() {
  sd_event* event = nullptr;
  BINDD_TRY(check(sd_event_new(&event)));
  EventLoop loop;
  loop.event_.reset(event);
  // This does nothing unless the unit sets WatchdogSec.
  BINDD_TRY(check(sd_event_set_watchdog(event, 1)));
  return loop;
}

template <typename Add>
Result<EventSource> EventLoop::add(EventSource::Callback callback, Add add_source) {
  EventSource owner;
  owner.callback_ = std::make_unique<EventSource::Callback>(std::move(callback));
  sd_event_source* source = nullptr;
  BINDD_TRY(check(add_source(&source, owner.callback_.get())));
  owner.source_.reset(source);
  return owner;
}

Result<EventSource> EventLoop::on_ready(int fd, uint32_t events,
                                        std::function<void(uint32_t)> callback) {
  return add(std::move(callback), [&](sd_event_source** source, void* data) {
    const auto ready = [](sd_event_source*, int, uint32_t seen, void* own) {
      return EventSource::dispatch(own, seen);
    };
    return sd_event_add_io(event_.get(), source, fd, events, ready, data);
  });
}

Result<EventSource> EventLoop::on_signal(int signal, std::function<void()> callback) {
  const auto call = [callback = std::move(callback)](uint32_t) { callback(); };
  return add(call, [&](sd_event_source** source, void* data) {
    const auto caught = [](sd_event_source*, const signalfd_siginfo*, void* own) {
      return EventSource::dispatch(own, 0);
    };
    return sd_event_add_signal(event_.get(), source, signal, caught, data);
  });
}

Result<EventSource> EventLoop::timer(Clock clock, std::function<void()> callback) {
  const auto call = [callback = std::move(callback)](uint32_t) { callback(); };
  Result<EventSource> timer = add(call, [&](sd_event_source** source, void* data) {
    const auto rang = [](sd_event_source*, uint64_t, void* own) {
      return EventSource::dispatch(own, 0);
    };
    return sd_event_add_time(event_.get(), source,
                             clock == Clock::kWall ? CLOCK_REALTIME : CLOCK_BOOTTIME, UINT64_MAX,
                             kTimerAccuracyUs, rang, data);
  });
  if (timer) timer->set_time(std::nullopt);
  return timer;
}

Result<> EventLoop::run_once() { return check(sd_event_run(event_.get(), UINT64_MAX)); }

bool EventLoop::run_if_ready() { return sd_event_run(event_.get(), 0) > 0; }

}  // namespace bindd
