// Writes one line on standard error for each event, through glog. A stalled reader never blocks the
// agent: lines wait in a backlog, and are dropped when the backlog is full.
#pragma once

#include <glog/logging.h>

#include <ctime>
#include <functional>
#include <string>
#include <string_view>

#include "agent/base/file.h"
#include "agent/daemon/event_loop.h"
#include "agent/service/report/event_log.h"

namespace bindd {

// Lines are written while this object lives. A process has only one such object.
class Logging : google::LogSink {
 public:
  Logging(EventLoop& loop, std::function<void()> count_dropped_line);
  // Gives a slow reader one second to take the backlog.
  ~Logging() override;

 private:
  void send(google::LogSeverity severity, const char*, const char*, int,
            const google::LogMessageTime& time, const char* message, size_t size) override;
  void stop_blocking();
  void add_line(bool warns, time_t second, std::string_view message);
  void flush();
  void write_backlog();

  EventLoop& loop_;
  std::function<void()> count_dropped_line_;
  bool to_journal_;
  time_t stamped_ = -1;
  std::string stamp_;
  UniqueFd reopened_;
  int fd_ = STDERR_FILENO;
  bool is_socket_ = false;
  std::string backlog_;
  int64_t unnoted_ = 0;  // the number of lines dropped since the backlog's last line
  EventSource writable_;
};

void log_line(Severity severity, const std::string& text);

}  // namespace bindd
