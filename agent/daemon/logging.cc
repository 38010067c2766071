#include "agent/daemon/logging.h"

#include <glog/logging.h>
#include <sys/stat.h>

#include <cstdlib>

#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/daemon/log_stream.h"

namespace bindd {
namespace {

// systemd says which file the journal is; a child of some other service merely inherits that.
bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream && fstat(STDERR_FILENO, &file) == 0 &&
         fmt::format("{}:{}", file.st_dev, file.st_ino) == stream;
}

}  // namespace

class Logging::Sink : public google::LogSink {
 public:
  Sink(EventLoop& loop, std::function<void()> count_dropped_line)
      : stream_(loop, {std::move(count_dropped_line), [this](int64_t lines) {
                         return line(
                             true, time(nullptr),
                             fmt::format("lines dropped, as nobody read the log: {}", lines));
                       }}) {}

  void send(google::LogSeverity severity, const char*, const char*, int,
            const google::LogMessageTime& time, const char* message, size_t size) override {
    stream_.add(line(severity >= google::GLOG_WARNING, time.timestamp(), {message, size}));
  }

 private:
  const std::string& line(bool warns, time_t second, std::string_view message) {
    if (to_journal_) {
      line_ = warns ? "<4>" : "<6>";
    } else {
      if (std::exchange(stamped_, second) != second) stamp_ = format_time(second * 1000);
      (line_ = stamp_) += warns ? " warning: " : " ";
    }
    return (line_ += printable(message)) += '\n';
  }

  bool to_journal_ = stderr_is_journal();
  time_t stamped_ = -1;
  std::string stamp_;
  std::string line_;
  LogStream stream_;
};

Logging::Logging(EventLoop& loop, std::function<void()> count_dropped_line)
    : sink_(std::make_unique<Sink>(loop, std::move(count_dropped_line))) {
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
  google::AddLogSink(sink_.get());
}

Logging::~Logging() { google::RemoveLogSink(sink_.get()); }

void log_line(Severity severity, const std::string& text) {
  if (severity == Severity::kWarning) {
    LOG(WARNING) << text;
  } else {
    LOG(INFO) << text;
  }
}

}  // namespace bindd
