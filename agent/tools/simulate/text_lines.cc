#include "agent/tools/simulate/text_lines.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kBlock = size_t{64} << 10;
constexpr size_t kLongestLine = size_t{1} << 20;
constexpr size_t kLongestMagic = 4;

struct Packing {
  std::string_view magic;
  std::string_view advice;
};
constexpr std::array<Packing, 5> kPackings = {{
    {"\x1f\x8b", "compressed: pipe it through zcat, with -trace -"},
    {"BZh", "compressed: pipe it through bzcat, with -trace -"},
    {"\xfd\x37zX", "compressed: pipe it through xzcat, with -trace -"},
    {"\x28\xb5\x2f\xfd", "compressed: pipe it through zstdcat, with -trace -"},
    {"PK\x03\x04", "a zip archive or a workbook: unpack it, or save it as CSV"},
}};

}  // namespace

Result<std::optional<std::string_view>> TextLines::next() {
  while (true) {
    if (after_return_ && position_ < text_.size()) {
      if (text_[position_] == '\n') ++position_;
      after_return_ = false;
    }
    const std::string_view rest = std::string_view(text_).substr(position_);
    const size_t length =
        std::find_if(rest.begin(), rest.end(), [](char c) { return c == '\n' || c == '\r'; }) -
        rest.begin();
    if (length > kLongestLine) {
      return invalid(fmt::format("line {} is longer than 1 MiB", line_number_ + 1));
    }
    if (length < rest.size() || (ended_ && length > 0)) {
      after_return_ = length < rest.size() && rest[length] == '\r';
      position_ = std::min(position_ + length + 1, text_.size());
      ++line_number_;
      return std::optional(rest.substr(0, length));
    }
    if (ended_) return std::optional<std::string_view>();
    BINDD_TRY(fill());
  }
}

Result<> TextLines::fill() {
  text_.erase(0, std::exchange(position_, 0));
  std::array<char, kBlock> block;
  const ssize_t count = read(fd_, block.data(), block.size());
  if (count < 0 && errno == EINTR) return Done{};
  if (count < 0) return errno_error(ErrorKind::kInvalid, "cannot read it");
  ended_ = count == 0;
  raw_.append(block.data(), count);
  if (encoding_ == Encoding::kUnknown) {
    if (raw_.size() < kLongestMagic && !ended_) return Done{};
    BINDD_TRY(detect_encoding());
  }
  decode();
  return Done{};
}

Result<> TextLines::detect_encoding() {
  for (const auto& [magic, advice] : kPackings) {
    if (raw_.starts_with(magic)) return invalid(fmt::format("it is {}", advice));
  }
  encoding_ = Encoding::kBytes;
  if (raw_.starts_with("\xff\xfe")) encoding_ = Encoding::kUtf16Little;
  if (raw_.starts_with("\xfe\xff")) encoding_ = Encoding::kUtf16Big;
  if (encoding_ != Encoding::kBytes) raw_.erase(0, 2);
  return Done{};
}

void TextLines::decode() {
  if (encoding_ == Encoding::kBytes) {
    text_ += raw_;
    raw_.clear();
    return;
  }
  const size_t low = encoding_ == Encoding::kUtf16Little ? 0 : 1;
  size_t unit = 0;
  for (; unit + 1 < raw_.size(); unit += 2) {
    const bool ascii = raw_[unit + 1 - low] == 0 && (raw_[unit + low] & 0x80) == 0;
    text_ += ascii ? raw_[unit + low] : '?';
  }
  raw_.erase(0, unit);
}

}  // namespace bindd
