#include "agent/base/time_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
#include <initializer_list>
#include <optional>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr Milliseconds kSecond = 1000;
constexpr Milliseconds kMinute = 60 * kSecond;
constexpr Milliseconds kHour = 60 * kMinute;
constexpr Milliseconds kDay = 24 * kHour;
constexpr Milliseconds kLongest = 36525 * kDay;

struct TimeUnit {
  std::string_view name;
  Milliseconds length;
};
constexpr std::array<TimeUnit, 5> kUnits = {
    {{"d", kDay}, {"h", kHour}, {"m", kMinute}, {"s", kSecond}, {"ms", 1}}};

// Reads lowercase text from left to right.
class Scanner {
 public:
  explicit Scanner(const std::string& text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  bool skip(std::string_view word) {
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }
  std::string_view take_while(std::string_view letters) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_not_of(letters));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  // The first of strptime()'s `formats` that fits with all its digits, so that "130" is not 13:00.
  bool take_time(std::initializer_list<const char*> formats, std::tm& fields) {
    for (const char* format : formats) {
      std::tm read = fields;
      std::array<char, 16> full;
      if (strptime(std::string(rest_).c_str(), format, &read) == nullptr) continue;
      if (!skip({full.data(), std::strftime(full.data(), full.size(), format, &read)})) continue;
      fields = read;
      return true;
    }
    return false;
  }
  std::optional<double> decimal() {
    const std::string_view text = take_while("0123456789.");
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc() || end != text.end()) return std::nullopt;
    return number;
  }

 private:
  std::string_view rest_;
};

// "1h30m": each unit is smaller than the one before. A lone number is seconds.
std::optional<double> read_with_units(const std::string& text) {
  Scanner scanner(text);
  double total = 0;
  const auto* unit = kUnits.begin();
  do {
    const auto count = scanner.decimal();
    if (!count) return std::nullopt;
    if (scanner.done() && unit == kUnits.begin()) return *count * kSecond;
    scanner.take_while(" ");
    std::string_view name = scanner.take_while("dhmsin");
    if (name == "min") name = "m";
    unit = std::find_if(unit, kUnits.end(), [&](TimeUnit known) { return known.name == name; });
    if (unit == kUnits.end()) return std::nullopt;
    total += *count * static_cast<double>((unit++)->length);
    scanner.take_while(" ");
  } while (!scanner.done());
  return total;
}

// "[D-]HH:MM:SS". "10:30" is refused: schedulers disagree on whether it is hours or minutes.
std::optional<double> read_clock(const std::string& text) {
  Scanner scanner(text);
  const bool has_days = text.find('-') != std::string_view::npos;
  const auto days = has_days ? scanner.decimal() : 0.0;
  if (!days || (has_days && !scanner.skip("-"))) return std::nullopt;
  double total = *days * kDay;
  for (const Milliseconds length : {kHour, kMinute, kSecond}) {
    const auto count = scanner.decimal();
    if (!count || (length != kSecond && !scanner.skip(":"))) return std::nullopt;
    total += *count * static_cast<double>(length);
  }
  return scanner.done() ? std::optional(total) : std::nullopt;
}

std::optional<Milliseconds> read_iso_time(const std::string& text) {
  Scanner scanner(text);
  std::tm fields{.tm_isdst = -1};
  if (!scanner.take_time({"%Y-%m", "%Y%m"}, fields) || !scanner.take_time({"-%d", "%d"}, fields)) {
    return std::nullopt;
  }
  // timegm() turns 30 February into March, which is how it is found out.
  if (std::tm date = fields; timegm(&date) < 0 || date.tm_mday != fields.tm_mday) {
    return std::nullopt;
  }
  Milliseconds fraction = 0;
  if (scanner.take_time({"t%H:%M", " %H:%M", "t%H%M", " %H%M"}, fields)) {
    scanner.take_time({":%S", "%S"}, fields);
    if (scanner.skip(".") || scanner.skip(",")) {
      fraction = std::stoi(fmt::format("{:0<3.3}", scanner.take_while("0123456789")));
    }
  }
  scanner.take_while(" ");
  if (scanner.done()) return mktime(&fields) * kSecond + fraction;

  std::tm zone{};
  if (!scanner.skip("z") && !scanner.skip("utc")) {
    const std::string offset(scanner.take_while("+-0123456789:"));
    if (strptime(offset.c_str(), "%z", &zone) != offset.c_str() + offset.size())
      return std::nullopt;
  }
  if (!scanner.done() || std::abs(zone.tm_gmtoff) * kSecond >= kDay) return std::nullopt;
  return (timegm(&fields) - zone.tm_gmtoff) * kSecond + fraction;
}

}  // namespace

Result<Milliseconds> parse_duration(std::string_view text) {
  const std::string word = to_lower(trim(text));
  const auto length =
      word.find(':') == std::string::npos ? read_with_units(word) : read_clock(word);
  if (!length) {
    return invalid(fmt::format("{} is not a duration such as 90, 1h30m or 01:30:00", quote(text)));
  }
  if (*length > kLongest) return invalid(fmt::format("{} is longer than 100 years", quote(text)));
  return static_cast<Milliseconds>(std::llround(*length));
}

Result<Milliseconds> parse_time(std::string_view text, Milliseconds now) {
  const std::string word = to_lower(trim(text));
  std::string_view relative = word;
  if (relative == "now") return now;
  if (relative.starts_with("now+")) relative.remove_prefix(3);
  if (relative.starts_with('+')) {
    BINDD_ASSIGN(const Milliseconds delay, parse_duration(relative.substr(1)));
    return now + delay;
  }
  if (const auto time = read_iso_time(word)) return *time;
  return invalid(
      fmt::format("{} is not a time such as now, +2h or 2026-01-31T08:00:00Z", quote(text)));
}

std::string format_duration(Milliseconds duration) {
  if (duration < 0) return '-' + format_duration(-duration);
  const auto* unit = std::find_if(kUnits.begin(), kUnits.end(),
                                  [&](TimeUnit known) { return known.length <= duration; });
  if (unit == kUnits.end()) return "0s";
  if (unit->length <= kSecond) {
    const double count = static_cast<double>(duration) / static_cast<double>(unit->length);
    return fmt::format("{:g}{}", count, unit->name);
  }
  std::string text = fmt::format("{}{}", duration / unit->length, unit->name);
  const Milliseconds rest = duration % unit->length / unit[1].length;
  if (rest > 0) text += fmt::format("{}{}", rest, unit[1].name);
  return text;
}

std::string format_time(Milliseconds time) {
  const time_t seconds = time / kSecond;
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 40> text;
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%SZ", &fields)};
}

}  // namespace bindd
