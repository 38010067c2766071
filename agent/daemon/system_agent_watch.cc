#include "agent/daemon/system_agent_watch.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "agent/base/text.h"
#include "agent/ledger/resources/resource.h"
#include "agent/placement/devices/locality.h"

namespace bindd {
namespace {

constexpr Milliseconds kSystemAnswerTime = 5000;
// An agent that restarts keeps its jobs, so their resources count as held for this long without it.
constexpr Milliseconds kSystemRestartTime = 5000;
constexpr Milliseconds kLookAgainDelay = 250;

Resources held_in(const HostStatus& status, const Topology& host) {
  Resources held;
  for (const std::vector<Grant>* list : {&status.jobs, &status.reservations}) {
    for (const Grant& grant : *list) {
      if (grant.parent_grant != kNoGrant || !grant.active.value_or(true)) continue;
      // The user's agent may run inside the user's own unbound job, and share out that job's GPUs.
      const bool is_unbound = !grant.unbound.empty();
      if (is_unbound && (grant.uid == geteuid() || status.mode != AgentMode::kEnforcing)) continue;
      held.memory += grant.mem_bytes;
      if (grant.state == GrantState::kSuspended) continue;
      held += {.cpus = is_unbound ? CpuSet() : grant.cpus & host.cpus(),
               .gpus = gpu_ids(host, gpus_named(host, join(grant.gpus, ",")))};
    }
  }
  return held;
}

}  // namespace

Result<HostStatus> SystemAgentWatch::subscribe() {
  BINDD_ASSIGN(client_, Client::connect(socket_, kSystemAnswerTime));
  BINDD_ASSIGN(HostStatus status, client_->call(HostStatusCall{}, {.more = true}));
  // A later answer that was read along with the first would wake nobody.
  client_->set_timeout(0);
  while (Result<HostStatus> later = client_->receive<HostStatus>()) status = *std::move(later);
  BINDD_ASSIGN(news_, loop_.on_ready(client_->fd(), EPOLLIN, [this](uint32_t) { on_news_(); }));
  return status;
}

void SystemAgentWatch::look(const Topology& host) {
  rest();
  if (const Result<HostStatus> status = subscribe()) {
    gone_since_.reset();
    held_ = held_in(*status, host);
    return;
  }
  // An agent that took the connection but gave no answer still holds what it did.
  const Milliseconds now = read_clocks().since_boot;
  if (client_ || !gone_since_) gone_since_ = now;
  if (now - *gone_since_ > kSystemRestartTime) held_ = {};
  if (is_nothing(held_)) return;
  if (Result<EventSource> timer = loop_.timer(EventLoop::Clock::kSinceBoot, on_news_)) {
    news_ = *std::move(timer);
    news_.set_time(now + kLookAgainDelay);
  }
}

void SystemAgentWatch::rest() {
  news_ = EventSource();
  client_.reset();
}

}  // namespace bindd
