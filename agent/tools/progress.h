// Tells on standard error how a long task is going. A short one prints nothing.
#pragma once

#include <chrono>
#include <string_view>

namespace bindd::cli {

class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  // Wipes the line from a terminal.
  ~ProgressLine();

  // A terminal's line is rewritten in place. A log gets a new line now and then.
  void show(std::string_view text);

 private:
  using Clock = std::chrono::steady_clock;

  Clock::time_point due_ = Clock::now() + std::chrono::seconds(1);
  bool on_terminal_ = false;
};

}  // namespace bindd::cli
