#include "agent/api/framing.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, start_);
  searched_ -= std::exchange(start_, 0);
  buffer_ += bytes;
}

Result<std::optional<std::string_view>> FrameReader::next() {
  using Message = std::optional<std::string_view>;
  searched_ = std::min(buffer_.find('\0', searched_), buffer_.size());
  if (searched_ - start_ > largest_) {
    return invalid(fmt::format("the message is larger than the limit of {} MiB", largest_ >> 20));
  }
  if (searched_ < buffer_.size()) {
    const std::string_view message(&buffer_[start_], searched_ - start_);
    start_ = ++searched_;
    return Message(message);
  }
  // An idle connection should not keep the memory of its largest message.
  constexpr size_t kWorthKeeping = 4096;
  if (buffered() == 0 && buffer_.capacity() > kWorthKeeping) {
    std::string().swap(buffer_);
    start_ = searched_ = 0;
  }
  return Message();
}

}  // namespace bindd
