#include "agent/tools/simulate/trace/row.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr double kMostCpus = 1e9;
constexpr double kLatestSecond = 1e10;

struct Alias {
  TraceField field;
  std::string_view names;  // each with a blank on both sides
};
constexpr std::array<Alias, kFieldCount> kAliases = {{
    {TraceField::kId, " jobid jobidraw job id "},
    {TraceField::kName, " jobname "},
    {TraceField::kState, " state "},
    {TraceField::kSubmit, " submit submittime submitted arrival arrivaltime "},
    {TraceField::kStart, " start starttime "},
    {TraceField::kEnd, " end endtime "},
    {TraceField::kRuntime, " elapsed elapsedraw runtime run duration "},
    {TraceField::kCpus, " ncpus alloccpus cpus cores procs processors "},
    {TraceField::kTres, " alloctres "},
    {TraceField::kRequestedCpus, " reqcpus "},
}};

std::optional<Milliseconds> from_seconds(double seconds) {
  if (seconds < 0 || seconds > kLatestSecond) return std::nullopt;
  return std::llround(seconds * 1000);
}

std::optional<Milliseconds> read_time(std::string_view text) {
  if (const auto seconds = parse_number(text)) return from_seconds(*seconds);
  // parse_time() would also take "now", which means nothing in a history.
  if (std::isdigit(static_cast<unsigned char>(text[0])) == 0) return std::nullopt;
  // A spreadsheet may write 2026/01/13 8:00.
  std::string iso(text);
  if (iso.find('/') == 4) std::replace(iso.begin(), iso.end(), '/', '-');
  if (iso.find(' ') == 10 && iso.find(':') == 12) iso.insert(11, "0");
  const Result<Milliseconds> time = parse_time(iso, 0);
  return time ? std::optional(*time) : std::nullopt;
}

std::optional<Milliseconds> read_duration(std::string_view text) {
  if (const auto seconds = parse_number(text)) return from_seconds(*seconds);
  // To Slurm, 10:30 is minutes and seconds.
  const bool lacks_hours =
      std::count(text.begin(), text.end(), ':') == 1 && text.find('-') == std::string_view::npos;
  const Result<Milliseconds> length =
      parse_duration(fmt::format("{}{}", lacks_hours ? "0:" : "", text));
  return length ? std::optional(*length) : std::nullopt;
}

// sacct shortens 2048 to 2K and 1536 to 1.50K.
std::optional<int> read_count(std::string_view text) {
  const bool kibi = text.ends_with('K') || text.ends_with('k');
  const auto number = parse_number(text.substr(0, text.size() - (kibi ? 1 : 0)));
  if (!number) return std::nullopt;
  const double count = kibi ? std::round(*number * 1024) : *number;
  if (count < 0 || count > kMostCpus || count != std::floor(count)) return std::nullopt;
  // 1.024 is never a whole number, but 1.000 might be one or a thousand.
  if (!kibi && count > 0 && text.ends_with(".000")) return std::nullopt;
  return static_cast<int>(count);
}

std::string_view cpus_in_tres(std::string_view tres) {
  for (const std::string_view pair : split(tres, ',')) {
    if (pair.starts_with("cpu=")) return pair.substr(4);
  }
  return {};
}

Unusable bad_time(std::string_view text) {
  return {"a time that is neither seconds nor ISO 8601 (2026-01-31T08:00:00)", quote(text)};
}

std::optional<Unusable> read_submit(const Row& row, TraceJob& job) {
  const std::string_view text =
      row.known(row.has(TraceField::kSubmit) ? TraceField::kSubmit : TraceField::kStart);
  if (text.empty()) return Unusable{"no submit time"};
  const auto time = read_time(text);
  if (!time) return bad_time(text);
  job.submit = *time;
  return std::nullopt;
}

// A spreadsheet writes two hours as 02:00 and a day as 1. The start and the end give that away.
Milliseconds in_its_real_unit(const Row& row, std::string_view text, Milliseconds length) {
  constexpr Milliseconds kMinute = 60'000;
  const auto colons = std::ranges::count(text, ':');
  const std::string_view start = row.known(TraceField::kStart);
  const std::string_view end = row.known(TraceField::kEnd);
  if (colons > 1 || length == 0 || start.empty() || end.empty()) return length;
  const auto first = read_time(start);
  const auto last = read_time(end);
  const Milliseconds longer = length * (colons == 1 ? 60 : 86'400);
  return first && last && std::abs(*last - *first - longer) < kMinute ? *last - *first : length;
}

std::optional<Unusable> read_runtime(const Row& row, TraceJob& job) {
  if (const std::string_view text = row.known(TraceField::kRuntime); !text.empty()) {
    const auto length = read_duration(text);
    if (!length)
      return Unusable{"a run time that is neither seconds nor [D-]HH:MM:SS", quote(text)};
    job.runtime = in_its_real_unit(row, text, *length);
    return std::nullopt;
  }
  if (!row.has(TraceField::kStart) || !row.has(TraceField::kEnd)) return Unusable{"no run time"};
  const auto start = read_time(row.known(TraceField::kStart));
  const auto end = read_time(row.known(TraceField::kEnd));
  if (!start || !end) return bad_time(row.known(start ? TraceField::kEnd : TraceField::kStart));
  if (*end < *start) return Unusable{"the job ends before it starts"};
  job.runtime = *end - *start;
  return std::nullopt;
}

std::optional<Unusable> read_cpus(const Row& row, TraceJob& job) {
  for (const TraceField field :
       {TraceField::kCpus, TraceField::kTres, TraceField::kRequestedCpus}) {
    std::string_view text = row.known(field);
    if (field == TraceField::kTres && !text.empty()) text = cpus_in_tres(text);
    if (text.empty()) continue;
    const auto count = read_count(text);
    if (!count) return Unusable{"a CPU count that is not a plain whole number", quote(text)};
    job.cpus = *count;
    if (job.cpus > 0) return std::nullopt;
  }
  if (row.request.has(RequestKey::kAmount) || row.request.has(RequestKey::kCores) ||
      row.request.has(RequestKey::kSlots)) {
    return std::nullopt;
  }
  return Unusable{"no CPUs"};
}

}  // namespace

std::optional<TraceField> field_named(std::string_view name) {
  std::string word = to_lower(name);
  std::erase_if(word, [](char letter) { return letter < 'a' || letter > 'z'; });
  word = fmt::format(" {} ", word);
  for (const auto& [field, names] : kAliases) {
    if (names.find(word) != std::string_view::npos) return field;
  }
  return std::nullopt;
}

std::string_view Row::known(TraceField field) const {
  const std::string_view text = trim(fields_[static_cast<size_t>(field)].value_or(""));
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) != 0) return text;
  const std::string word = to_lower(text);
  const bool unknown = word == "unknown" || word == "none" || parse_number(word) == -1.0;
  return unknown ? std::string_view() : text;
}

bool is_readable(TraceField field, std::string_view text) {
  Row row;
  row.set(field, text);
  text = row.known(field);
  if (text.empty()) return true;
  switch (field) {
    case TraceField::kSubmit:
    case TraceField::kStart:
    case TraceField::kEnd:
      return read_time(text).has_value();
    case TraceField::kRuntime:
      return read_duration(text).has_value();
    case TraceField::kCpus:
    case TraceField::kRequestedCpus:
      return read_count(text).has_value();
    case TraceField::kTres:
      return text.find('=') != std::string_view::npos;
    case TraceField::kId:
      return text.find(' ') == std::string_view::npos;
    case TraceField::kState:
      return std::isalpha(static_cast<unsigned char>(text[0])) != 0;
    case TraceField::kName:
      break;
  }
  return true;
}

std::optional<Unusable> check_is_job(const Row& row) {
  const std::string_view id = row.known(TraceField::kId);
  const size_t dot = id.find('.');
  // Without -P, sacct ends what is too long for its column with a plus.
  if (dot == std::string_view::npos && id.ends_with('+')) {
    return Unusable{"an id that is cut short, so that it may be a step's; use sacct -P", quote(id)};
  }
  if (dot == std::string_view::npos) return std::nullopt;
  // "12.batch" and "12_3.0" are steps, but "12.server" is a job of PBS.
  const std::string_view step = id.substr(dot + 1);
  const bool is_step = step == "batch" || step == "extern" || step == "interactive" ||
                       step.ends_with('+') ||
                       step.find_first_not_of("0123456789+") == std::string_view::npos;
  if (!is_step) return std::nullopt;
  return Unusable{"a job step (its id has a dot), which ran inside its job", quote(id)};
}

std::optional<Unusable> interpret(const Row& row, TraceJob& job) {
  const std::string state = to_lower(row.known(TraceField::kState));
  if (state == "pending" ||
      (row.has(TraceField::kStart) && row.known(TraceField::kStart).empty())) {
    return Unusable{"the job never started"};
  }
  if (state == "running" || state == "suspended" ||
      (row.has(TraceField::kEnd) && row.known(TraceField::kEnd).empty())) {
    return Unusable{"the job has not ended"};
  }
  if (auto unusable = read_submit(row, job)) return unusable;
  if (auto unusable = read_runtime(row, job)) return unusable;
  return read_cpus(row, job);
}

std::optional<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

}  // namespace bindd
