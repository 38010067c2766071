#include "agent/cli/line_reader.h"

#include <unistd.h>

#include <cerrno>
#include <utility>

namespace bindd::cli {
namespace {

constexpr size_t kBlockSize = 65536;
constexpr size_t kLongestLine = size_t{1} << 20;

}  // namespace

void LineReader::fill() {
  while (!ended_ && used_ == block_.size()) {
    block_.resize(kBlockSize);
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd_, block_.data(), block_.size()));
    if (count < 0) failure_ = errno_error(ErrorKind::kNotFound, "cannot read");
    ended_ = count <= 0;
    block_.resize(ended_ ? 0 : count);
    used_ = 0;
  }
}

bool LineReader::at_end() {
  fill();
  if (std::exchange(after_cr_, false) && !ended_ && block_[used_] == '\n') {
    ++used_;
    fill();
  }
  return ended_ && !failure_;
}

Result<std::string> LineReader::next() {
  if (number_++ == 0 && !at_end() &&
      (block_.starts_with("\xff\xfe") || block_.starts_with("\xfe\xff"))) {
    ended_ = true;
    return invalid("the text is UTF-16; save it as UTF-8");
  }
  std::string line;
  while (!at_end()) {
    if (failure_) return *std::exchange(failure_, std::nullopt);
    const size_t end = std::min(block_.find_first_of("\r\n", used_), block_.size());
    if (line.size() <= kLongestLine) line.append(block_, used_, end - used_);
    used_ = end;
    if (end < block_.size()) {
      after_cr_ = block_[used_++] == '\r';
      break;
    }
  }
  if (line.size() > kLongestLine) return invalid("the line is longer than the limit of 1 MiB");
  return line;
}

}  // namespace bindd::cli
