// One line on standard error for each event, through glog and with no log files.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "agent/daemon/event_loop.h"
#include "agent/service/log.h"

namespace bindd {

// Lines are written while this lives. There is one in a process.
class Logging {
 public:
  Logging(EventLoop& loop, std::function<void()> count_dropped_line);
  ~Logging();

 private:
  class Sink;
  std::unique_ptr<Sink> sink_;
};

void log_line(Severity severity, const std::string& text);

}  // namespace bindd
