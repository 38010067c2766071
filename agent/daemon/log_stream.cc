#include "agent/daemon/log_stream.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

namespace bindd {
namespace {

// Enough for the end of every job of a large host at once.
constexpr size_t kLargestBacklog = size_t{1} << 20;
constexpr Milliseconds kPatienceAtExit = 1000;

}  // namespace

LogStream::LogStream(EventLoop& loop, Losses losses) : loop_(loop), losses_(std::move(losses)) {
  struct stat file{};
  fstat(fd_, &file);
  is_socket_ = S_ISSOCK(file.st_mode);
  if (!S_ISFIFO(file.st_mode) && !S_ISCHR(file.st_mode)) return;
  // All who inherited a pipe or a terminal share its O_NONBLOCK. Only its owner can open it anew.
  reopened_.reset(open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (reopened_) fd_ = reopened_.get();
  fcntl(fd_, F_SETFL, fcntl(fd_, F_GETFL) | O_NONBLOCK);
}

LogStream::~LogStream() {
  const Milliseconds end = steady_now() + kPatienceAtExit;
  for (Milliseconds left = 0; !backlog_.empty() && (left = end - steady_now()) > 0; flush()) {
    pollfd watch{fd_, POLLOUT, 0};
    poll(&watch, 1, static_cast<int>(left));
  }
}

void LogStream::add(std::string_view line) {
  // Nothing is taken until the reader has caught up, so that one note covers the whole gap.
  if (unnoted_ > 0 || backlog_.size() >= kLargestBacklog) {
    ++unnoted_;
    losses_.count_one();
  } else {
    backlog_ += line;
  }
  flush();
}

void LogStream::flush() {
  write_backlog();
  if (backlog_.empty() && unnoted_ > 0) {
    backlog_ = losses_.note(std::exchange(unnoted_, 0));
    write_backlog();
  }
  if (backlog_.empty()) {
    writable_ = {};
  } else if (!writable_) {
    Result<EventSource> source = loop_.on_ready(fd_, EPOLLOUT, [this](uint32_t) { flush(); });
    if (source) writable_ = *std::move(source);
  }
}

void LogStream::write_backlog() {
  while (!backlog_.empty()) {
    const ssize_t count = is_socket_ ? send(fd_, backlog_.data(), backlog_.size(), MSG_DONTWAIT)
                                     : write(fd_, backlog_.data(), backlog_.size());
    if (count > 0) {
      backlog_.erase(0, count);
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != EINTR) {  // the reader has gone, or the disk is full
      for (auto lines = std::ranges::count(backlog_, '\n'); lines > 0; --lines) losses_.count_one();
      backlog_.clear();
    }
  }
}

}  // namespace bindd
