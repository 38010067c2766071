// Small tools for the text that people type and read.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"

namespace bindd {

// Converts a saved file to UTF-8 without a byte-order mark. UTF-16 is recognised by its mark, and
// its broken characters become U+FFFD. Any other bytes stay as they are.
std::string decode_text(std::string bytes);

// Removes blanks, line ends, no-break spaces and byte-order marks from both ends.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
// Empty pieces are kept.
std::vector<std::string_view> split(std::string_view text, char separator);
// The pieces between runs of blanks and line ends.
std::vector<std::string_view> words_of(std::string_view line);
std::string join(std::span<const std::string> pieces, std::string_view separator);

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  // 0 if the text does not begin with valid UTF-8
};
Character first_character(std::string_view text);
bool is_utf8(std::string_view text);
// Makes text safe for a log or a terminal. Control characters, bidirectional marks and broken UTF-8
// become \xNN.
std::string printable(std::string_view text);
// Names bad input in an error: printable(), in single quotes, and cut short if it is long.
std::string quote(std::string_view text);
// The candidate that `word` most likely misspells or abbreviates. Empty if no candidate is close.
std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates);

Result<int64_t> parse_integer(std::string_view text, int64_t least, int64_t most);
// true, false, yes, no, on, off, 1 or 0, in any case.
Result<bool> parse_boolean(std::string_view text);
// A valid id has 1 to 255 bytes of UTF-8, and no control characters.
Result<> check_job_id(std::string_view id);

}  // namespace bindd
