#include "agent/base/text.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <numeric>

namespace bindd {
namespace {

bool is_control(char32_t code) { return code < 0x20 || (code >= 0x7f && code <= 0x9f); }

// Line separators and the marks that reverse the text around them.
bool is_misleading(char32_t code) {
  return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xfffe || code == 0xffff;
}

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

Error errno_error(ErrorKind kind, std::string_view what) {
  const int number = errno;
  return {kind, fmt::format("{}: {}", what, std::strerror(number))};
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n\f\v";
  constexpr std::array<std::string_view, 2> kInvisible = {"\xc2\xa0", "\xef\xbb\xbf"};
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
    text = text.substr(0, text.find_last_not_of(kBlanks) + 1);
    for (const std::string_view mark : kInvisible) {
      if (text.starts_with(mark)) text.remove_prefix(mark.size());
      if (text.ends_with(mark)) text.remove_suffix(mark.size());
    }
  }
  return text;
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return lower;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    pieces.push_back(text.substr(0, end));
  }
  return pieces;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  std::string text;
  for (const std::string& piece : pieces) {
    if (&piece != pieces.data()) text += separator;
    text += piece;
  }
  return text;
}

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {};
  const size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (text.size() < bytes) return {};
  char32_t code = lead & (0xff >> (bytes + 1));
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = code << 6 | (byte & 0x3f);
  }
  constexpr std::array<char32_t, 5> kLeastForLength = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < kLeastForLength[bytes] || code > 0x10ffff || surrogate) return {};
  return {code, bytes};
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const size_t bytes = first_character(text).bytes;
    if (bytes == 0) return false;
    text.remove_prefix(bytes);
  }
  return true;
}

std::string printable(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string safe;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    const std::string_view piece = text.substr(0, std::max<size_t>(bytes, 1));
    if (bytes == 0 || is_control(code) || is_misleading(code)) {
      for (const char byte : piece) {
        safe += fmt::format("\\x{}{}", kDigits[byte >> 4 & 0xf], kDigits[byte & 0xf]);
      }
    } else {
      safe += piece;
    }
    text.remove_prefix(piece.size());
  }
  return safe;
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 80;
  return fmt::format("'{}{}", printable(text.substr(0, kLongest)),
                     text.size() > kLongest ? "...'" : "'");
}

std::string_view nearest(std::string_view word, std::span<const std::string_view> candidates) {
  const std::string lower = to_lower(word.substr(0, 64));
  const auto best = std::min_element(candidates.begin(), candidates.end(), [&](auto a, auto b) {
    return edit_distance(lower, a) < edit_distance(lower, b);
  });
  return best == candidates.end() ? std::string_view() : *best;
}

Result<int64_t> parse_integer(std::string_view text, int64_t least, int64_t most) {
  std::string_view digits = trim(text);
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.remove_prefix(1);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size() || number < least ||
      number > most) {
    return invalid(fmt::format("{} is not a whole number from {} to {}", quote(text), least, most));
  }
  return number;
}

Result<bool> parse_boolean(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return invalid(fmt::format("{} is not true or false", quote(text)));
}

Result<> check_job_id(std::string_view id) {
  if (id.empty() || id.size() > 255) {
    return invalid(fmt::format("an id has 1 to 255 bytes, and this has {}", id.size()));
  }
  for (std::string_view rest = id; !rest.empty();) {
    const auto [code, bytes] = first_character(rest);
    if (bytes == 0 || is_control(code)) {
      return invalid(fmt::format("{} is not UTF-8 without control characters", quote(id)));
    }
    rest.remove_prefix(bytes);
  }
  return Done{};
}

}  // namespace bindd
