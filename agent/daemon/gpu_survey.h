// Asks the GPUs' driver which processes compute on them. That can take seconds, so a separate
// process asks, and only the calls that need the answer wait for it.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/base/file.h"
#include "agent/daemon/event_loop.h"
#include "agent/service/service.h"

namespace bindd {

class GpuSurvey {
 public:
  // The call is to be made now. Its caller may have left meanwhile.
  using Resume = std::function<void(Ticket)>;

  GpuSurvey(EventLoop& loop, Service& service, ProcessTracker& tracker, Resume resume)
      : loop_(loop), service_(service), tracker_(tracker), resume_(std::move(resume)) {}
  GpuSurvey(const GpuSurvey&) = delete;
  GpuSurvey& operator=(const GpuSurvey&) = delete;
  ~GpuSurvey();

  // Whether the call must wait for the driver. A call that waits is resumed within two seconds.
  bool holds_back(Ticket ticket, std::string_view method, const json::object& parameters);

 private:
  struct Run {
    pid_t pid = 0;
    UniqueFd process;
    UniqueFd output;
    EventSource exit;
    EventSource deadline;  // set for as long as calls wait for this run
  };

  Result<> start();
  void finish();
  void fail(std::string_view why);
  void resume_all();

  EventLoop& loop_;
  Service& service_;
  ProcessTracker& tracker_;
  Resume resume_;
  std::optional<Run> run_;
  std::vector<Ticket> waiting_;
};

}  // namespace bindd
