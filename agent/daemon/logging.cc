#include "agent/daemon/logging.h"

#include <glog/logging.h>
#include <sys/stat.h>

#include <cstdlib>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/base/time_text.h"

namespace bindd {
namespace {

// systemd says which file the journal is; a child of some other service merely inherits that.
bool stderr_is_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat file{};
  return stream && fstat(STDERR_FILENO, &file) == 0 &&
         fmt::format("{}:{}", file.st_dev, file.st_ino) == stream;
}

class LineSink : public google::LogSink {
 public:
  void send(google::LogSeverity severity, const char*, const char*, int,
            const google::LogMessageTime& time, const char* message, size_t size) override {
    const bool warns = severity >= google::GLOG_WARNING;
    const std::string prefix =
        to_journal_
            ? (warns ? "<4>" : "<6>")
            : fmt::format("{}{}", format_time(time.timestamp() * 1000), warns ? " warning: " : " ");
    write_all(STDERR_FILENO, fmt::format("{}{}\n", prefix, printable({message, size})));
  }

 private:
  bool to_journal_ = stderr_is_journal();
};

}  // namespace

void start_logging() {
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
  static LineSink sink;
  google::AddLogSink(&sink);
}

void log_line(Severity severity, const std::string& text) {
  if (severity == Severity::kWarning) {
    LOG(WARNING) << text;
  } else {
    LOG(INFO) << text;
  }
}

}  // namespace bindd
