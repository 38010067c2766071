#include "agent/tools/simulate/trace.h"

#include <algorithm>
#include <map>

#include "agent/base/line_reader.h"
#include "agent/base/text.h"
#include "agent/tools/draw/layout.h"
#include "agent/tools/simulate/formats.h"
#include "agent/tools/simulate/unpacker.h"

namespace bindd {
namespace {

constexpr int64_t kLinesPerReport = 16384;

// A spreadsheet saves an empty row as its separators.
bool is_blank(std::string_view line) {
  return trim(line).find_first_not_of(" \t,;|\"\x1a") == std::string_view::npos;
}

class TraceBuilder {
 public:
  Result<> add(std::string_view line, int64_t number) {
    if (is_blank(line) || is_comment(line)) return Done{};
    if (!format_) {
      BINDD_ASSIGN(format_, recognise(line).context(fmt::format("line {}", number)));
    }
    if (!format_) {
      trace_.skipped.add("text before the data", number, quote(line));
    } else if (!format_->is_framing(line)) {
      add_row(line, number);
    }
    return Done{};
  }

  Result<Trace> finish() && {
    if (trace_.jobs.empty()) return invalid(why_empty());
    trace_.format = format_->name();
    const auto earlier = [](const TraceJob& a, const TraceJob& b) { return a.submit < b.submit; };
    if (!std::is_sorted(trace_.jobs.begin(), trace_.jobs.end(), earlier)) {
      std::stable_sort(trace_.jobs.begin(), trace_.jobs.end(), earlier);
    }
    return std::move(trace_);
  }

 private:
  // In a table, a row may begin with an empty cell and a semicolon.
  bool is_comment(std::string_view line) const {
    const std::string_view text = trim(line);
    const bool marked = text.starts_with('#') || text.starts_with("//") ||
                        (text.starts_with(';') && (!format_ || format_->name() != "sacct"));
    return marked && !(format_ && format_->looks_like_row(line));
  }

  static Result<std::unique_ptr<TraceFormat>> recognise(std::string_view line) {
    if (auto format = recognise_json_lines(line)) return format;
    if (auto format = recognise_swf(trim(line))) return format;
    return recognise_sacct(line);
  }

  void add_row(std::string_view line, int64_t number) {
    Row row;
    TraceJob job{.line = number};
    std::optional<Unusable> unusable = format_->split_row(line, row);
    if (!unusable) unusable = interpret(row, job);
    if (unusable) {
      trace_.skipped.add(unusable->reason, number, unusable->detail);
      return;
    }
    if (!row.request.empty()) {
      const auto [known, is_new] =
          request_numbers_.try_emplace(row.request.to_string(), trace_.requests.size());
      if (is_new) trace_.requests.push_back(std::move(row.request));
      job.request = known->second;
    }
    trace_.jobs.push_back(job);
  }

  std::string why_empty() const {
    if (trace_.skipped.total() == 0) return "it has no jobs";
    if (!format_) {
      return fmt::format(
          "it is not in the Standard Workload Format, nor JSON lines, nor the output of {} with "
          "its header",
          kSacctCommand);
    }
    std::vector<std::string> reasons;
    for (const Tally::Entry& entry : trace_.skipped.entries()) {
      reasons.push_back(describe(entry, "row"));
    }
    return fmt::format(
        "no row can be used: {}{}", join(reasons, "; "),
        format_->name() == "jsonl" ? R"(. A line reads {"submit":0,"runtime":60,"cpus":4})" : "");
  }

  Trace trace_;
  std::unique_ptr<TraceFormat> format_;
  std::map<std::string, int> request_numbers_;
};

}  // namespace

Result<Trace> read_trace(int fd, const Progress& progress) {
  BINDD_ASSIGN(Unpacker file, Unpacker::open(fd));
  TraceBuilder builder;
  for (LineReader lines([&] { return file.read(); }); !lines.at_end();) {
    const Result<std::string> line = lines.next();
    if (!line) return invalid(fmt::format("line {}: {}", lines.number(), line.error().message));
    BINDD_TRY(builder.add(*line, lines.number()));
    if (progress && lines.number() % kLinesPerReport == 0) progress(lines.number());
  }
  return std::move(builder).finish();
}

std::string describe(const Tally::Entry& entry, std::string_view noun) {
  return fmt::format("{}: {} ({}line {}{}{})", count_of(entry.count, noun), entry.reason,
                     entry.count > 1 ? "first on " : "", entry.first_line,
                     entry.first_detail.empty() ? "" : ": ", entry.first_detail);
}

}  // namespace bindd
