#include "agent/tools/simulate/trace/row.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "agent/base/text.h"

namespace bindd {
namespace {

using enum TraceField;

constexpr double kMostCpus = 1e9;
constexpr double kEarliestDate = 1e8;  // in 1973
constexpr double kLatestSecond = 1e10;

// In the order of TraceField. Each name has a blank on both sides.
constexpr auto kFieldNames = std::to_array<std::string_view>({
    " jobid jobidraw job id ",
    " state ",
    " submit submittime submitted arrival arrivaltime ",
    " start starttime ",
    " end endtime ",
    " elapsedraw runtime run duration ",
    " elapsed ",
    " cpus cores procs processors ",
    " ncpus alloccpus ",
    " alloctres ",
    " reqcpus ",
});

std::string_view if_known(std::string_view text) {
  text = trim(text);
  const std::string word = to_lower(text);
  return word == "unknown" || word == "none" || parse_number(text) == -1.0 ? "" : text;
}

OrUnusable<Milliseconds> read_time(std::string_view text) {
  const std::optional<double> seconds = parse_number(text);
  if (seconds >= 0 && seconds <= kLatestSecond) return std::llround(*seconds * 1000);
  // A spreadsheet may write 2026/01/13 8:00.
  std::string iso(text);
  if (iso.find('/') == 4) std::ranges::replace(iso, '/', '-');
  if (iso.find(' ') == 10 && iso.find(':') == 12) iso.insert(11, "0");
  // parse_time() would also take "now", which means nothing in a history.
  const Result<Milliseconds> time = parse_time(iso, 0);
  if (time && !seconds && iso.find_first_of("12") == 0) return *time;
  return Unusable{"a time that is neither seconds nor ISO 8601 (2026-01-31T08:00:00)", quote(text)};
}

OrUnusable<Milliseconds> read_duration(std::string_view text) {
  const std::optional<double> seconds = parse_number(text);
  if (seconds >= 0 && seconds <= kLatestSecond) return std::llround(*seconds * 1000);
  // To Slurm, 10:30 is minutes and seconds.
  const bool lacks_hours = std::ranges::count(text, ':') == 1 && text.find('-') == text.npos;
  const auto length = parse_duration(fmt::format("{}{}", lacks_hours ? "0:" : "", text));
  if (length) return *length;
  return Unusable{"a run time that is neither seconds nor [D-]HH:MM:SS", quote(text)};
}

// sacct shortens 2048 to 2K and 1536 to 1.50K.
OrUnusable<int> read_count(std::string_view text) {
  const bool kibi = text.ends_with('K') || text.ends_with('k');
  const double number = parse_number(text.substr(0, text.size() - (kibi ? 1 : 0))).value_or(-1);
  const double count = kibi ? std::round(number * 1024) : number;
  // 1.024 is never a whole number, but 1.000 might be one or a thousand.
  const bool is_whole = count == std::floor(count) && !text.ends_with(".000");
  if (count >= 0 && count <= kMostCpus && is_whole) return static_cast<int>(count);
  return Unusable{"a CPU count that is not a plain whole number", quote(text)};
}

OrUnusable<Milliseconds> time_from_start_to_end(const Row& row) {
  if (!row.has(kStart) || !row.has(kEnd)) return Unusable{"no run time"};
  BINDD_ASSIGN(const Milliseconds start, read_time(row.text(kStart)));
  BINDD_ASSIGN(const Milliseconds end, read_time(row.text(kEnd)));
  if (end < start) return Unusable{"the job ends before it starts"};
  return end - start;
}

OrUnusable<Milliseconds> runtime_of(const Row& row) {
  constexpr Milliseconds kMinute = 60'000;
  const std::string_view text = row.text(row.has(kRuntime) ? kRuntime : kElapsed);
  if (text.empty()) return time_from_start_to_end(row);
  BINDD_ASSIGN(const Milliseconds length, read_duration(text));
  const auto colons = std::ranges::count(text, ':');
  if (colons > 1 || length == 0) return length;
  // A spreadsheet writes two hours as 02:00 and a day as 1. The start and the end give that away.
  const OrUnusable<Milliseconds> span = time_from_start_to_end(row);
  return span && std::abs(*span - length * (colons == 1 ? 60 : 86'400)) < kMinute ? *span : length;
}

// 0 if the job's own request gives its size.
OrUnusable<int> cpus_of(const Row& row) {
  for (const TraceField field : {kSlurmCpus, kCpus, kTres, kRequestedCpus}) {
    std::string_view text = row.text(field);
    if (field == kTres) {
      const size_t cpu = fmt::format(",{}", text).find(",cpu=");
      text = cpu == text.npos ? "" : split(text.substr(cpu + 4), ',').front();
    }
    if (text.empty()) continue;
    BINDD_ASSIGN(const int count, read_count(text));
    if (count > 0) return count;
  }
  for (const RequestKey key : {RequestKey::kAmount, RequestKey::kCores, RequestKey::kSlots}) {
    if (row.request.has(key)) return 0;
  }
  return Unusable{"no CPUs"};
}

// "12.batch" and "12_3.0" are steps, but "12.server" is a job of PBS.
bool is_step(std::string_view id) {
  if (id.find('.') == id.npos) return false;
  const std::string_view step = id.substr(id.find('.') + 1);
  return step == "batch" || step == "extern" || step == "interactive" || step.ends_with('+') ||
         step.find_first_not_of("0123456789+") == step.npos;
}

}  // namespace

std::optional<TraceField> field_named(std::string_view name) {
  std::string word = to_lower(name);
  std::erase_if(word, [](char letter) { return letter < 'a' || letter > 'z'; });
  word = fmt::format(" {} ", word);
  for (size_t field = 0; field < kFieldNames.size(); ++field) {
    if (kFieldNames[field].find(word) != std::string::npos) return static_cast<TraceField>(field);
  }
  return std::nullopt;
}

std::string_view Row::text(TraceField field) const {
  return has(field) ? if_known(fields.at(field)) : "";
}

OrUnusable<TraceJob> job_of(const Row& row) {
  const std::string_view id = row.text(kId);
  if (is_step(id)) {
    return Unusable{"a job step (its id has a dot), which ran inside its job", quote(id)};
  }
  // Without -P, sacct ends what is too long for its column with a plus.
  if (id.ends_with('+')) {
    return Unusable{"an id that is cut short, so that it may be a step's; use sacct -P", quote(id)};
  }
  const std::string state = to_lower(row.text(kState));
  if (state == "pending" || (row.has(kStart) && row.text(kStart).empty())) {
    return Unusable{"the job never started"};
  }
  if (state == "running" || state == "suspended" || (row.has(kEnd) && row.text(kEnd).empty())) {
    return Unusable{"the job has not ended"};
  }
  const std::string_view submit = row.text(row.has(kSubmit) ? kSubmit : kStart);
  if (submit.empty()) return garbled("no submit time");
  TraceJob job;
  BINDD_ASSIGN(job.submit, read_time(submit));
  BINDD_ASSIGN(job.runtime, runtime_of(row));
  BINDD_ASSIGN(job.cpus, cpus_of(row));
  return job;
}

bool is_readable(TraceField field, std::string_view text) {
  text = if_known(text);
  if (text.empty() || field == kId) return true;
  if (field == kState) return !parse_number(text.substr(0, 1));
  if (field == kTres) return text.find('=') != text.npos;
  if (field == kSubmit || field == kStart || field == kEnd) {
    return read_time(text) && parse_number(text).value_or(kEarliestDate) >= kEarliestDate;
  }
  return field == kRuntime || field == kElapsed ? bool{read_duration(text)}
                                                : bool{read_count(text)};
}

bool counts_days(std::string_view elapsed) {
  std::string number(elapsed);
  std::ranges::replace(number, ',', '.');
  const double days = parse_number(number).value_or(0);
  return days < 366 && days != std::floor(days);
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || !std::isfinite(number)) return std::nullopt;
  return number;
}

}  // namespace bindd
