// For a user's agent: what the system's agent holds, so that the two never grant the same core.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "agent/client/client.h"
#include "agent/daemon/event_loop.h"
#include "agent/model/allocation.h"

namespace bindd {

class SystemAgentWatch {
 public:
  // `on_news` is called when another look() is due.
  SystemAgentWatch(EventLoop& loop, std::string socket, std::function<void()> on_news)
      : loop_(loop), socket_(std::move(socket)), on_news_(std::move(on_news)) {}

  // Asks now, and listens for the next change. If no agent runs there, nothing is held.
  void look(const Topology& host);
  const Resources& held() const { return held_; }
  // Stops listening until the next look().
  void rest();

 private:
  Result<HostStatus> subscribe();

  EventLoop& loop_;
  std::string socket_;
  std::function<void()> on_news_;
  std::optional<Client> client_;
  EventSource news_;
  Resources held_;
  std::optional<Milliseconds> gone_since_;
};

}  // namespace bindd
