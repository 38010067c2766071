// Varlink's framing: each message ends in a NUL byte.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd {

inline constexpr size_t kLargestRequest = size_t{1} << 20;

class FrameReader {
 public:
  explicit FrameReader(size_t largest = kLargestRequest) : largest_(largest) {}

  void feed(std::string_view bytes);
  // The next whole message, which is valid until the next call. Returns nothing until all of it has
  // arrived. A message that is too large is an error, and the stream is then unusable.
  Result<std::optional<std::string_view>> next();
  size_t buffered() const { return buffer_.size() - start_; }

 private:
  size_t largest_;
  std::string buffer_;
  size_t start_ = 0;     // of the next message
  size_t searched_ = 0;  // No NUL lies between start_ and this offset.
};

}  // namespace bindd
