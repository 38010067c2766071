#include "agent/daemon/logging.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "agent/base/text.h"
#include "agent/base/time_text.h"

namespace bindd {
namespace {

// Enough for the end of every job of a large host at once.
constexpr size_t kLargestBacklog = size_t{1} << 20;
constexpr Milliseconds kPatienceAtExit = 1000;

// systemd says which file the journal is; a child of some other service merely inherits that.
bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream && fstat(STDERR_FILENO, &file) == 0 &&
         fmt::format("{}:{}", file.st_dev, file.st_ino) == stream;
}

}  // namespace

Logging::Logging(EventLoop& loop, std::function<void()> count_dropped_line)
    : loop_(loop),
      count_dropped_line_(std::move(count_dropped_line)),
      to_journal_(stderr_is_journal()) {
  stop_blocking();
  // glog converts the time of every line, and without TZ the C library looks at this file each
  // time.
  setenv("TZ", ":/etc/localtime", /*replace=*/0);
  FLAGS_logtostderr = FLAGS_alsologtostderr = FLAGS_log_prefix = false;
  FLAGS_stderrthreshold = google::NUM_SEVERITIES;
  FLAGS_minloglevel = google::GLOG_INFO;
  google::InitGoogleLogging("bindd");
  for (int severity = 0; severity < google::NUM_SEVERITIES; ++severity) {
    google::SetLogDestination(severity, "");
  }
  google::AddLogSink(this);
}

Logging::~Logging() {
  google::RemoveLogSink(this);
  const Milliseconds end = steady_now() + kPatienceAtExit;
  for (Milliseconds left = 0; !backlog_.empty() && (left = end - steady_now()) > 0; flush()) {
    pollfd watch{fd_, POLLOUT, 0};
    poll(&watch, 1, static_cast<int>(left));
  }
}

void Logging::stop_blocking() {
  struct stat file{};
  fstat(fd_, &file);
  is_socket_ = S_ISSOCK(file.st_mode);
  if (!S_ISFIFO(file.st_mode) && !S_ISCHR(file.st_mode)) return;
  // All who inherited a pipe or a terminal share its O_NONBLOCK. Only its owner can open it anew.
  reopened_.reset(open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (reopened_) fd_ = reopened_.get();
  fcntl(fd_, F_SETFL, fcntl(fd_, F_GETFL) | O_NONBLOCK);
}

void Logging::add_line(bool warns, time_t second, std::string_view message) {
  if (to_journal_) {
    backlog_ += warns ? "<4>" : "<6>";
  } else {
    if (std::exchange(stamped_, second) != second) stamp_ = format_time(second * 1000);
    (backlog_ += stamp_) += warns ? " warning: " : " ";
  }
  (backlog_ += printable(message)) += '\n';
}

void Logging::send(google::LogSeverity severity, const char*, const char*, int,
                   const google::LogMessageTime& time, const char* message, size_t size) {
  // Nothing is taken until the reader has caught up, so that one note covers the whole gap.
  if (unnoted_ > 0 || backlog_.size() >= kLargestBacklog) {
    ++unnoted_;
    count_dropped_line_();
  } else {
    add_line(severity >= google::GLOG_WARNING, time.timestamp(), {message, size});
  }
  flush();
}

void Logging::flush() {
  write_backlog();
  if (backlog_.empty() && unnoted_ > 0) {
    add_line(/*warns=*/true, time(nullptr),
             fmt::format("lines dropped, as nobody read the log: {}", std::exchange(unnoted_, 0)));
    write_backlog();
  }
  if (backlog_.empty()) {
    writable_ = {};
  } else if (!writable_) {
    Result<EventSource> source = loop_.on_ready(fd_, EPOLLOUT, [this](uint32_t) { flush(); });
    if (source) writable_ = *std::move(source);
  }
}

void Logging::write_backlog() {
  while (!backlog_.empty()) {
    const ssize_t count = is_socket_ ? ::send(fd_, backlog_.data(), backlog_.size(), MSG_DONTWAIT)
                                     : write(fd_, backlog_.data(), backlog_.size());
    if (count > 0) {
      backlog_.erase(0, count);
    } else if (errno == EAGAIN) {
      return;
    } else if (errno != EINTR) {  // the reader has gone, or the disk is full
      for (auto lines = std::ranges::count(backlog_, '\n'); lines > 0; --lines)
        count_dropped_line_();
      backlog_.clear();
    }
  }
}

void log_line(Severity severity, const std::string& text) {
  if (severity == Severity::kWarning) {
    LOG(WARNING) << text;
  } else {
    LOG(INFO) << text;
  }
}

}  // namespace bindd
