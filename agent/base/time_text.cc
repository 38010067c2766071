#include "agent/base/time_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ctime>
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
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool done() const { return rest_.empty(); }
  bool skip(std::string_view word) {
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }
  std::string_view take_while(std::string_view letters, size_t most = std::string_view::npos) {
    const std::string_view taken =
        rest_.substr(0, std::min(most, rest_.find_first_not_of(letters)));
    rest_.remove_prefix(taken.size());
    return taken;
  }
  // Exactly `count` digits.
  std::optional<int> digits(size_t count) {
    const std::string_view text = take_while("0123456789", count);
    if (text.size() != count) return std::nullopt;
    return static_cast<int>(*parse_integer(text, 0, 9999));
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
std::optional<double> read_with_units(std::string_view text) {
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
std::optional<double> read_clock(std::string_view text) {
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

struct CivilTime {
  std::tm fields{};
  Milliseconds fraction = 0;
  std::optional<Milliseconds> zone;  // ahead of UTC
};

bool read_date(Scanner& scanner, std::tm& fields) {
  const auto year = scanner.digits(4);
  scanner.skip("-");
  const auto month = scanner.digits(2);
  scanner.skip("-");
  const auto day = scanner.digits(2);
  if (!year || !month || !day || *year < 1970) return false;
  fields = {.tm_mday = *day, .tm_mon = *month - 1, .tm_year = *year - 1900, .tm_isdst = -1};
  // timegm() turns 30 February into March, which is how it is found out.
  std::tm normal = fields;
  timegm(&normal);
  return normal.tm_mday == fields.tm_mday && normal.tm_mon == fields.tm_mon;
}

bool read_time_of_day(Scanner& scanner, CivilTime& time) {
  const auto hour = scanner.digits(2);
  scanner.skip(":");
  const auto minute = scanner.digits(2);
  const auto second = scanner.skip(":") ? scanner.digits(2) : scanner.digits(2).value_or(0);
  if (!hour || !minute || !second || *hour > 23 || *minute > 59 || *second > 60) return false;
  time.fields.tm_hour = *hour;
  time.fields.tm_min = *minute;
  time.fields.tm_sec = *second;
  if (scanner.skip(".") || scanner.skip(",")) {
    const std::string places = fmt::format("{}000", scanner.take_while("0123456789"));
    time.fraction = *Scanner(places).digits(3);
  }
  return true;
}

bool read_zone(Scanner& scanner, CivilTime& time) {
  scanner.take_while(" ");
  if (scanner.skip("z") || scanner.skip("utc")) time.zone = 0;
  if (scanner.done()) return true;
  const bool behind = scanner.skip("-");
  if (time.zone || (!behind && !scanner.skip("+"))) return false;
  const auto hours = scanner.digits(2);
  const auto minutes = scanner.skip(":") || !scanner.done() ? scanner.digits(2) : 0;
  if (!hours || !minutes || *hours > 23 || *minutes > 59) return false;
  time.zone = (*hours * kHour + *minutes * kMinute) * (behind ? -1 : 1);
  return scanner.done();
}

std::optional<Milliseconds> read_iso_time(std::string_view text) {
  Scanner scanner(text);
  CivilTime time;
  if (!read_date(scanner, time.fields)) return std::nullopt;
  const bool has_time = scanner.skip("t") || scanner.skip(" ");
  if ((has_time && !read_time_of_day(scanner, time)) || !read_zone(scanner, time)) {
    return std::nullopt;
  }
  const time_t seconds = time.zone ? timegm(&time.fields) : mktime(&time.fields);
  return seconds * kSecond + time.fraction - time.zone.value_or(0);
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
  std::string text = fmt::format("{}{}", duration / unit->length, unit->name);
  if (unit->length > kSecond) {
    const Milliseconds rest = duration % unit->length / unit[1].length;
    if (rest > 0) text += fmt::format("{}{}", rest, unit[1].name);
  }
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
