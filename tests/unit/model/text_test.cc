// From bytes to text, and from text to lines.
#include "agent/base/text.h"

#include <gtest/gtest.h>

#include "agent/base/line_reader.h"

namespace bindd {
namespace {

using namespace std::string_literals;
using Lines = std::vector<std::string>;

TEST(Text, IsDecodedByItsByteOrderMark) {
  const std::string text = "é\U0001f600";
  EXPECT_EQ(decode_text(text), text);
  EXPECT_EQ(decode_text("\ufeff" + text), text);
  EXPECT_EQ(decode_text("\xff\xfe\xe9\0\x3d\xd8\0\xde"s), text);
  EXPECT_EQ(decode_text("\xfe\xff\0\xe9\xd8\x3d\xde\0"s), text);
  EXPECT_EQ(decode_text("\xff\xfe\x3d\xd8"), "\ufffd");
  EXPECT_EQ(decode_text("caf\xe9"), "caf\xe9");
}

TEST(Text, ShowsBrokenAndControlCharactersAsBytes) {
  EXPECT_EQ(printable("é\x1b\x7f\xc2\x85"), R"(é\x1b\x7f\xc2\x85)");
  EXPECT_EQ(printable("\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82"),
            R"(\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82)");
}

TEST(Text, SplitsIntoPiecesThatMayBeEmpty) {
  EXPECT_EQ(split(",a,,b,", ','), (std::vector<std::string_view>{"", "a", "", "b", ""}));
  EXPECT_EQ(split("", ','), std::vector<std::string_view>{""});
}

// Each line, or its error.
Lines lines_in_blocks(std::string_view bytes, size_t block_size, bool then_fails = false) {
  LineReader reader([&]() -> Result<std::string> {
    if (bytes.empty() && then_fails) return invalid("broken");
    std::string block(bytes.substr(0, block_size));
    bytes.remove_prefix(block.size());
    return block;
  });
  Lines lines;
  while (!reader.at_end()) {
    const Result<std::string> line = reader.next();
    lines.push_back(line ? *line : line.error().message);
  }
  return lines;
}

TEST(LineReader, FindsTheSameLinesWhereverABlockEnds) {
  for (size_t size = 1; size < 16; ++size) {
    EXPECT_EQ(lines_in_blocks("\ufeffa\r\n\r\nb\rc\n\nd", size),
              (Lines{"a", "", "b", "c", "", "d"}));
    EXPECT_EQ(lines_in_blocks("\xff\xfex\0\r\0\n\0\n\n"s, size), (Lines{"x", "\u0a0a"}));
    EXPECT_EQ(lines_in_blocks("\xfe\xff\xd8\x3d\xde\0\0\n\0x"s, size), (Lines{"\U0001f600", "x"}));
    EXPECT_EQ(lines_in_blocks("\xffxyz\nxyz", size), (Lines{"\xffxyz", "xyz"}));
  }
}

TEST(LineReader, GoesOnAfterALineThatIsTooLong) {
  EXPECT_EQ(lines_in_blocks(std::string(size_t{2} << 20, 'x') + "\r\na", 4096),
            (Lines{"the line is longer than 1 MiB", "a"}));
}

TEST(LineReader, NeverPassesOffPartOfALineAsWhole) {
  EXPECT_EQ(lines_in_blocks("101\n10", 3, true), (Lines{"101", "broken"}));
  EXPECT_EQ(lines_in_blocks("\xff\xfex\0\n\0y\0"s, 3, true), (Lines{"x", "broken"}));
}

}  // namespace
}  // namespace bindd
