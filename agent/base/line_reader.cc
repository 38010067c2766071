#include "agent/base/line_reader.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kBlockSize = size_t{64} << 10;
constexpr size_t kLongestLine = size_t{1} << 20;

Result<std::string> read_some(int fd) {
  std::string block(kBlockSize, '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(read(fd, block.data(), block.size()));
  if (count < 0) return errno_error(ErrorKind::kNotFound, "cannot read");
  block.resize(count);
  return block;
}

}  // namespace

LineReader::LineReader(int fd) : LineReader([fd] { return read_some(fd); }) {}

bool LineReader::read_block() {
  const Result<std::string> block = source_();
  ended_ = !block || block->empty();
  if (!block) failure_ = block.error();
  if (!ended_) block_ += *block;
  return !ended_;
}

bool LineReader::has_text() {
  if (used_ < block_.size()) return true;
  block_.clear();
  used_ = 0;
  if (ended_ || !read_block()) return false;
  // No UTF-8 has these bytes. Lines of UTF-16 can be told apart only once it is decoded.
  if (!std::exchange(started_, true) && (block_[0] == '\xfe' || block_[0] == '\xff')) {
    while (read_block()) continue;
    block_ = decode_text(std::move(block_));
  }
  return !block_.empty();
}

std::string_view LineReader::take_line_part() {
  const auto first = block_.begin() + static_cast<ptrdiff_t>(used_);
  const auto last =
      std::find_if(first, block_.end(), [](char c) { return c == '\n' || c == '\r'; });
  used_ = last - block_.begin();
  line_end_ = last == block_.end() ? '\0' : block_[used_++];
  return {first, last};
}

bool LineReader::at_end() {
  while (line_end_ == 0 && has_text()) take_line_part();
  if (std::exchange(line_end_, '\n') == '\r' && has_text() && block_[used_] == '\n') ++used_;
  return !has_text() && !failure_;
}

Result<std::string> LineReader::next() {
  ++number_;
  std::string line;
  for (bool more = !at_end(); more && has_text(); more = line_end_ == 0) {
    line += take_line_part();
    if (line.size() > kLongestLine) return invalid("the line is longer than 1 MiB");
  }
  if (failure_ && used_ == block_.size()) return *std::exchange(failure_, std::nullopt);
  // Files that were joined each bring their byte-order mark.
  return decode_text(std::move(line));
}

}  // namespace bindd
