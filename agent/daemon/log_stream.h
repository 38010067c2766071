// Standard error, written so that a reader who stalls holds nothing up. Lines wait in a backlog,
// and beyond that they are dropped.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "agent/base/file.h"
#include "agent/daemon/event_loop.h"

namespace bindd {

class LogStream {
 public:
  struct Losses {
    std::function<void()> count_one;
    // The line that stands in for so many.
    std::function<std::string(int64_t)> note;
  };

  LogStream(EventLoop& loop, Losses losses);
  LogStream(const LogStream&) = delete;
  LogStream& operator=(const LogStream&) = delete;
  // Gives a slow reader a second for the backlog.
  ~LogStream();

  void add(std::string_view line);

 private:
  void flush();
  void write_backlog();

  EventLoop& loop_;
  Losses losses_;
  UniqueFd reopened_;
  int fd_ = STDERR_FILENO;
  bool is_socket_ = false;
  std::string backlog_;
  int64_t unnoted_ = 0;  // dropped since the backlog's last line
  EventSource writable_;
};

}  // namespace bindd
