// Wraps sd-event, so that a source ends with its owner. A callback may destroy its own source.
#pragma once

#include <systemd/sd-event.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "agent/base/clock.h"
#include "agent/base/result.h"

namespace bindd {

Moment read_clocks();

class EventSource {
 public:
  EventSource() = default;
  explicit operator bool() const { return source_ != nullptr; }

  // The source must be a file descriptor.
  void set_events(uint32_t events);
  // Puts this source before all other sources that are ready.
  void make_urgent();
  // The source must be a timer. It rings once at `time`, or never if there is no time.
  void set_time(std::optional<Milliseconds> time);
  bool is_set() const;

 private:
  friend class EventLoop;
  using Callback = std::function<void(uint32_t events)>;
  struct Unref {
    void operator()(sd_event_source* source) const { sd_event_source_disable_unref(source); }
  };

  static int dispatch(void* callback, uint32_t events);

  std::unique_ptr<Callback> callback_;
  std::unique_ptr<sd_event_source, Unref> source_;
};

class EventLoop {
 public:
  enum class Clock { kWall, kSinceBoot };

  static Result<EventLoop> create();

  Result<EventSource> on_ready(int fd, uint32_t events, std::function<void(uint32_t)> callback);
  // The signal must be blocked.
  Result<EventSource> on_signal(int signal, std::function<void()> callback);
  // The timer starts unset.
  Result<EventSource> timer(Clock clock, std::function<void()> callback);

  // Sleeps until a source is ready, and runs its callback.
  Result<> run_once();
  // Never sleeps, and returns false if no source was ready. No callback may run the loop.
  bool run_if_ready();

 private:
  struct Unref {
    void operator()(sd_event* event) const { sd_event_unref(event); }
  };

  template <typename Add>
  Result<EventSource> add(EventSource::Callback callback, Add add_source);

  std::unique_ptr<sd_event, Unref> event_;
};

}  // namespace bindd
