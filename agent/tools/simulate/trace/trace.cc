#include "agent/tools/simulate/trace/trace.h"

#include "agent/base/line_reader.h"
#include "agent/base/text.h"
#include "agent/tools/draw/layout.h"
#include "agent/tools/simulate/trace/formats.h"
#include "agent/tools/simulate/trace/unpacker.h"

namespace bindd {
namespace {

constexpr int64_t kLinesPerReport = 16384;

// A spreadsheet saves an empty row as its separators.
bool is_blank(std::string_view line) {
  return trim(line).find_first_not_of(" \t,;|\"\x1a") == std::string_view::npos;
}

// In a table, a row may begin with an empty cell and a semicolon.
bool is_comment(std::string_view line, const TraceFormat* format) {
  const std::string_view text = trim(line);
  const bool marked = text.starts_with('#') || text.starts_with("//") ||
                      (text.starts_with(';') && (format == nullptr || format->name() != "sacct"));
  return marked && (format == nullptr || !format->looks_like_row(line));
}

Result<std::unique_ptr<TraceFormat>> recognise(std::string_view line) {
  for (const auto recogniser :
       {recognise_json, recognise_pbs, recognise_gridengine, recognise_swf}) {
    if (auto format = recogniser(trim(line))) return format;
  }
  return recognise_sacct(line);
}

std::string why_empty(const Trace& trace) {
  if (trace.skipped.total() == 0) return "it has no jobs";
  if (trace.format.empty()) {
    return fmt::format(
        "it is not in the Standard Workload Format, nor JSON, nor an accounting file of PBS, "
        "Torque "
        "or Grid Engine, nor the output of {} with its header",
        kSacctCommand);
  }
  std::vector<std::string> reasons;
  for (const Tally* tally : {&trace.skipped, &trace.ignored}) {
    for (const Tally::Entry& entry : tally->entries()) reasons.push_back(describe(entry, "row"));
  }
  return fmt::format(
      "no row can be used: {}{}", join(reasons, "; "),
      trace.format == "jsonl" ? R"(. A line reads {"submit":0,"runtime":60,"cpus":4})" : "");
}

}  // namespace

Result<Trace> read_trace(int fd, const Progress& progress) {
  BINDD_ASSIGN(Unpacker file, Unpacker::open(fd));
  TraceBuilder builder;
  std::unique_ptr<TraceFormat> format;
  for (LineReader lines([&] { return file.read(); }); !lines.at_end();) {
    const Result<std::string> line = lines.next();
    const int64_t number = lines.number();
    if (!line) return invalid(fmt::format("line {}: {}", number, line.error().message));
    if (progress && number % kLinesPerReport == 0) progress(number);
    if (is_blank(*line) || is_comment(*line, format.get())) continue;
    if (!format) {
      BINDD_ASSIGN(format, recognise(*line).context(fmt::format("line {}", number)));
    }
    if (format) {
      format->read(*line, number, builder);
    } else {
      builder.skip({"text before the data", quote(*line)}, number);
    }
  }
  if (format) format->finish(builder);
  Trace trace = std::move(builder).finish();
  if (format) trace.format = format->name();
  if (trace.jobs.empty()) return invalid(why_empty(trace));
  return trace;
}

std::string describe(const Tally::Entry& entry, std::string_view noun) {
  return fmt::format("{}: {} ({}line {}{}{})", count_of(entry.count, noun), entry.reason,
                     entry.count > 1 ? "first on " : "", entry.first_line,
                     entry.first_detail.empty() ? "" : ": ", entry.first_detail);
}

}  // namespace bindd
