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

// Lines of UTF-16 can be told apart only once it is decoded. Its mark stays in `undecoded_`, and
// so does a character that the block has cut.
std::string LineReader::decode(std::string bytes) {
  if (std::exchange(started_, true) && undecoded_.empty()) return bytes;
  undecoded_ += bytes;
  const std::string_view mark = std::string_view(undecoded_).substr(0, 2);
  const bool is_little_endian = std::string_view("\xff\xfe").starts_with(mark);
  if (!is_little_endian && !std::string_view("\xfe\xff").starts_with(mark)) {
    return std::exchange(undecoded_, "");
  }
  size_t end = undecoded_.size() / 2 * 2;
  if (end <= 2) return "";
  const bool ends_in_half_a_pair = (undecoded_[end - (is_little_endian ? 1 : 2)] & 0xfc) == 0xd8;
  if (ends_in_half_a_pair && !ended_) end -= 2;
  bytes = decode_text(undecoded_.substr(0, end));
  undecoded_.erase(2, end - 2);
  return bytes;
}

bool LineReader::has_text() {
  while (used_ == block_.size() && !ended_) {
    Result<std::string> bytes = source_();
    ended_ = !bytes || bytes->empty();
    if (!bytes) failure_ = bytes.error();
    block_ = decode(bytes ? *std::move(bytes) : "");
    used_ = 0;
  }
  return used_ < block_.size();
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
