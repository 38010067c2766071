#include "agent/tools/progress.h"

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"

namespace bindd::cli {
namespace {

constexpr std::string_view kWipeLine = "\r\x1b[K";

}  // namespace

ProgressLine::~ProgressLine() {
  if (on_terminal_) write_all(STDERR_FILENO, kWipeLine);
}

void ProgressLine::show(std::string_view text) {
  const Clock::time_point now = Clock::now();
  if (now < due_) return;
  on_terminal_ = isatty(STDERR_FILENO) == 1;
  due_ = now + std::chrono::milliseconds(on_terminal_ ? 200 : 10'000);
  if (on_terminal_) {
    write_all(STDERR_FILENO, fmt::format("{}{}", kWipeLine, text));
  } else {
    warn(text);
  }
}

}  // namespace bindd::cli
