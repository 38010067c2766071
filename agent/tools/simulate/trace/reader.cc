#include "agent/tools/simulate/trace/reader.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr int64_t kLinesPerReport = 16384;
constexpr int64_t kMostGarbledLines = 10'000;

std::string why_empty(const Trace& trace) {
  if (trace.skipped.total == 0) return "the file has no jobs";
  if (trace.format.empty()) {
    return fmt::format(
        "the file is not in the Standard Workload Format, nor JSON, nor an accounting file of PBS, "
        "Torque or Grid Engine, nor the output of {} with its header",
        kSacctCommand);
  }
  std::vector<std::string> reasons;
  for (const Tally* tally : {&trace.skipped, &trace.ignored}) {
    for (const Tally::Entry& entry : tally->entries) reasons.push_back(describe(entry, "row"));
  }
  return fmt::format(
      "no row can be used: {}{}", join(reasons, "; "),
      trace.format == "jsonl" ? R"(. A line reads {"submit":0,"runtime":60,"cpus":4})" : "");
}

}  // namespace

bool is_comment(std::string_view line) {
  line = trim(line);
  return line.starts_with('#') || line.starts_with("//") || line.starts_with(';');
}

bool TraceReader::next_line() {
  while (!refusal_ && !lines_.at_end()) {
    Result<std::string> line = lines_.next();
    if (!line) refuse(line.error().message, number());
    if (progress_ && number() % kLinesPerReport == 0) progress_(number());
    // A spreadsheet saves an empty row as its separators.
    if (!line || trim(*line).find_first_not_of(" \t,;|\"\x1a") == std::string::npos) continue;
    line_ = *std::move(line);
    return true;
  }
  return false;
}

void TraceReader::refuse(std::string_view why, int64_t line) {
  if (!refusal_) refusal_ = invalid(fmt::format("line {}: {}", line, why));
}

void TraceReader::add(const OrUnusable<Row>& row, int64_t line) {
  using enum TraceField;
  if (row && counts_days(row->text(kElapsed))) {
    return refuse(fmt::format("the Elapsed {} is a spreadsheet's number of days, so a whole number "
                              "may be days too; save the column as HH:MM:SS, or use {}",
                              quote(row->text(kElapsed)), kSacctCommand),
                  line);
  }
  OrUnusable<TraceJob> job = row ? job_of(*row) : row.error();
  if (!job && job.error().is_garbled && trace_.jobs.empty() && line > kMostGarbledLines)
    return refuse("the first 10,000 lines have no job; " + why_empty(trace_), line);
  if (!job) return trace_.skipped.add(job.error().reason, line, job.error().detail);
  if (const std::string_view id = row->text(kId); row->id_is_unique && !id.empty()) {
    const std::string run = fmt::format("{}|{}|{}", id, job->submit, row->text(kStart));
    if (!seen_.insert(std::hash<std::string>()(run)).second) {
      return trace_.skipped.add("a repeat of an earlier row's job", line, quote(id));
    }
  }
  if (!row->request.empty()) {
    const auto [known, is_new] =
        request_numbers_.try_emplace(row->request.to_string(), trace_.requests.size());
    if (is_new) trace_.requests.push_back(row->request);
    job->request = known->second;
  }
  trace_.has_slurm_cpus |= row->has(kSlurmCpus) || row->has(kTres) || row->has(kRequestedCpus);
  job->line = line;
  trace_.jobs.push_back(*job);
}

Result<Trace> TraceReader::finish() && {
  if (refusal_) return *refusal_;
  if (trace_.jobs.empty()) return invalid(why_empty(trace_));
  std::ranges::stable_sort(trace_.jobs, {}, &TraceJob::submit);
  // A spreadsheet counts days from 1900, so 2026 is near 46,000. Seconds from the start of a
  // history pass through that range, but do not begin in it.
  const TraceJob& first = trace_.jobs.front();
  if ((trace_.format == "sacct" || trace_.has_slurm_cpus) && first.submit > 30'000'000 &&
      first.submit < 80'000'000) {
    return invalid(fmt::format(
        "line {}: the time is a spreadsheet's number for a date; save dates as ISO 8601, or use {}",
        first.line, kSacctCommand));
  }
  return std::move(trace_);
}

}  // namespace bindd
