#include "agent/base/text.h"

#include <unistd.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <boost/nowide/utf/convert.hpp>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <numeric>
#include <utility>

namespace bindd {
namespace {

bool is_printable_ascii(char32_t code) { return code >= ' ' && code <= '~'; }

bool is_control(char32_t code) {
  if (is_printable_ascii(code)) return false;
  return utf8proc_category(static_cast<int32_t>(code)) == UTF8PROC_CATEGORY_CC;
}

// Line separators and the marks that reverse the text around them.
bool is_misleading(char32_t code) {
  return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xfffe || code == 0xffff;
}

// Two neighbours in the wrong order are one slip.
size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<size_t> above;
  for (size_t i = 0; i < from.size(); ++i) {
    const std::vector<size_t> two_above = std::exchange(above, row);
    ++row[0];
    for (size_t j = 0; j < to.size(); ++j) {
      row[j + 1] = std::min({above[j] + (from[i] == to[j] ? 0 : 1), above[j + 1] + 1, row[j] + 1});
      if (i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j]) {
        row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

Error errno_error(ErrorKind kind, std::string_view what) {
  const int number = errno;
  return {kind, fmt::format("{}: {}", what, std::strerror(number))};
}

// A static program cannot load iconv's modules, and ICU would bring 30 MB of tables into it.
std::string decode_text(std::string bytes) {
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    std::u16string units(bytes.size() / 2, 0);
    std::memcpy(units.data(), bytes.data(), units.size() * 2);
    if (units[0] != u'\ufeff') swab(bytes.data(), units.data(), std::ssize(units) * 2);
    bytes = boost::nowide::utf::convert_string<char>(units.data(), units.data() + units.size());
  }
  if (bytes.starts_with("\ufeff")) bytes.erase(0, std::strlen("\ufeff"));
  return bytes;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n\f\v";
  constexpr std::array<std::string_view, 2> kInvisible = {"\xc2\xa0", "\xef\xbb\xbf"};
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  for (size_t before = 0; !text.empty() && before != text.size();) {
    if (is_visible(text.front()) && is_visible(text.back())) break;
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
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  pieces.push_back(text);
  return pieces;
}

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words;
  for (size_t end = 0, start = 0; (start = line.find_first_not_of(" \t\r\n", end)) != line.npos;) {
    end = line.find_first_of(" \t\r\n", start);
    words.push_back(line.substr(start, end - start));
  }
  return words;
}

std::string join(std::span<const std::string> pieces, std::string_view separator) {
  return fmt::to_string(fmt::join(pieces, separator));
}

Character first_character(std::string_view text) {
  if (!text.empty() && is_printable_ascii(text[0])) return {static_cast<char32_t>(text[0]), 1};
  int32_t code = 0;
  const auto bytes =
      utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return bytes > 0 ? Character{static_cast<char32_t>(code), static_cast<size_t>(bytes)}
                   : Character{};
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
  const auto is_plain = [](char letter) { return is_printable_ascii(letter); };
  std::string safe(text.begin(), std::find_if_not(text.begin(), text.end(), is_plain));
  text.remove_prefix(safe.size());
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    const std::string_view piece = text.substr(0, std::max<size_t>(bytes, 1));
    if (bytes == 0 || is_control(code) || is_misleading(code)) {
      for (const unsigned char byte : piece) safe += fmt::format("\\x{:02x}", byte);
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
  std::string_view best;
  size_t least = SIZE_MAX;
  for (const std::string_view candidate : candidates) {
    const size_t distance = edit_distance(lower, candidate);
    const bool is_close = 3 * distance <= lower.size() ||
                          (lower.size() >= 3 && candidate.starts_with(lower)) ||
                          (lower.size() >= 4 && candidate.ends_with(lower));
    if (is_close && distance < least) {
      best = candidate;
      least = distance;
    }
  }
  return best;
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
    return invalid(fmt::format("an id has 1 to 255 bytes, and this id has {}", id.size()));
  }
  for (std::string_view rest = id; !rest.empty();) {
    const auto [code, bytes] = first_character(rest);
    if (bytes == 0 || is_control(code)) {
      return invalid(fmt::format("{} must be UTF-8, without control characters", quote(id)));
    }
    rest.remove_prefix(bytes);
  }
  return Done{};
}

}  // namespace bindd
