// The lines of a text file of any length, as Unix, Windows and old Macs save them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd {

class TextLines {
 public:
  explicit TextLines(int fd) : fd_(fd) {}

  // Nothing at the end. The line lasts until the next call. Of UTF-16, only ASCII is kept.
  Result<std::optional<std::string_view>> next();
  int64_t line_number() const { return line_number_; }

 private:
  enum class Encoding { kUnknown, kBytes, kUtf16Little, kUtf16Big };

  Result<> fill();
  Result<> detect_encoding();
  void decode();

  int fd_;
  Encoding encoding_ = Encoding::kUnknown;
  std::string raw_;
  std::string text_;
  size_t position_ = 0;
  int64_t line_number_ = 0;
  bool after_return_ = false;
  bool ended_ = false;
};

}  // namespace bindd
