#include "agent/tools/simulate/report.h"

#include <array>
#include <cmath>

#include "agent/base/layout.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

using enum Measure::Kind;

template <auto Member>
double plain(const Outcome& outcome) {
  return static_cast<double>(outcome.*Member);
}

template <auto Member>
double seconds(const Outcome& outcome) {
  return plain<Member>(outcome) / 1000;
}

template <auto Member>
double share_of_multi_core(const Outcome& outcome) {
  return outcome.multi_core > 0 ? plain<Member>(outcome) / plain<&Outcome::multi_core>(outcome) : 0;
}

constexpr std::array<Measure, 13> kMeasures = {{
    {"unsplit_wait", "wait for an unsplit place", kSeconds, false, seconds<&Outcome::unsplit_wait>},
    {"placed", "placed", kCount, false, plain<&Outcome::placed>},
    {"wait_mean", "mean wait", kSeconds, true, seconds<&Outcome::mean_wait>},
    {"wait_median", "median wait", kSeconds, false, seconds<&Outcome::median_wait>},
    {"wait_p95", "95th percentile wait", kSeconds, false, seconds<&Outcome::p95_wait>},
    {"wait_max", "longest wait", kSeconds, false, seconds<&Outcome::longest_wait>},
    {"makespan", "makespan", kSeconds, false, seconds<&Outcome::span>},
    {"utilisation", "utilisation", kFraction, true, plain<&Outcome::utilisation>},
    {"multi_core", "multi-core jobs", kCount, false, plain<&Outcome::multi_core>},
    {"split_l3", "split L3s", kFraction, true, share_of_multi_core<&Outcome::split_l3>},
    {"crossed_sockets", "crossed sockets", kFraction, true,
     share_of_multi_core<&Outcome::crossed_sockets>},
    {"sockets_awake", "sockets awake", kMean, true, plain<&Outcome::sockets_awake>},
    {"dies_awake", "dies awake", kMean, true, plain<&Outcome::dies_awake>},
}};

std::string tally_text(std::string_view heading, const Tally& tally, std::string_view noun) {
  if (tally.total == 0) return "";
  std::string text = fmt::format("\n{}", hanging("", heading));
  for (const Tally::Entry& entry : tally.entries) {
    text += hanging("  ", describe(entry, noun));
  }
  return text;
}

json::array tally_json(const Tally& tally) {
  json::array entries;
  for (const Tally::Entry& entry : tally.entries) {
    entries.push_back(json::object{{"reason", entry.reason},
                                   {"count", entry.count},
                                   {"first_line", entry.first_line},
                                   {"detail", entry.first_detail}});
  }
  return entries;
}

void add_outcome(const Outcome& outcome, json::object& object) {
  object["name"] = outcome.name;
  for (const Measure& measure : kMeasures) {
    const double value = std::round(measure.of(outcome) * 1e6) / 1e6;
    // Boost.JSON would write 16.0 as 1.6E1.
    if (value == std::floor(value)) {
      object[measure.key] = static_cast<int64_t>(value);
    } else {
      object[measure.key] = value;
    }
  }
  object["unplaced"] = outcome.unplaced.total;
  object["unplaced_reasons"] = tally_json(outcome.unplaced);
  object["decisions"] = outcome.decisions;
}

}  // namespace

std::span<const Measure> measures() { return kMeasures; }

std::string Measure::text(const Outcome& outcome) const {
  const double value = of(outcome);
  if (kind == kSeconds)
    return format_duration(std::llround((value < 1 ? value : std::floor(value)) * 1000));
  if (kind == kFraction) return fmt::format("{:.1f}%", 100 * value);
  return fmt::format("{:.{}f}", value, kind == kMean ? 2 : 0);
}

std::string headline(const Study& study) {
  return fmt::format("{} on {} of {}", count_of(std::ssize(study.trace.jobs), "job"),
                     count_of(study.scenario.hosts, "host"),
                     count_of(study.scenario.idle.topology().cpus().size(), "thread"));
}

std::string scheduling_rule(const Study& study) {
  const bool is_best = study.scenario.dispatch == Dispatch::kBest;
  return fmt::format("Jobs start in order, without backfill, on the {} host that fits.",
                     is_best ? "best" : "first");
}

std::string report_text(const Study& study) {
  std::vector<Table::Column> columns(1);
  std::vector<std::string> jobs = {"jobs"};
  for (const Outcome& outcome : study.outcomes) {
    columns.push_back({outcome.name, Table::Style::kRight});
    jobs.push_back(fmt::to_string(study.trace.jobs.size()));
  }
  Table table(std::move(columns));
  table.add(std::move(jobs));
  for (const Measure& measure : kMeasures) {
    std::vector<std::string> row = {std::string(measure.label)};
    for (const Outcome& outcome : study.outcomes) row.push_back(measure.text(outcome));
    table.add(std::move(row));
  }

  const Outcome& first = study.outcomes.front();
  std::string text =
      fmt::format("{} ({} and {} in all)\n{}\n{}\n{}{}", headline(study),
                  count_of(first.sockets, "socket"), count_of(first.dies, "die"),
                  scheduling_rule(study), hanging("", study.counting), table.to_string(),
                  tally_text(fmt::format("Skipped {}:", count_of(study.trace.skipped.total, "row")),
                             study.trace.skipped, "row"));
  text += tally_text("Ignored:", study.trace.ignored, "row");
  for (const Outcome& outcome : study.outcomes) {
    text += tally_text(fmt::format("Not placed by {}:", outcome.name), outcome.unplaced, "job");
  }
  return text;
}

json::object report_json(const Study& study) {
  json::object object = {{"format", study.trace.format},
                         {"scheduling", scheduling_rule(study)},
                         {"counting", study.counting},
                         {"hosts", study.scenario.hosts},
                         {"sockets", study.outcomes.front().sockets},
                         {"dies", study.outcomes.front().dies},
                         {"jobs", study.trace.jobs.size()},
                         {"skipped", study.trace.skipped.total},
                         {"skipped_reasons", tally_json(study.trace.skipped)},
                         {"ignored", tally_json(study.trace.ignored)}};
  if (!study.is_comparison) {
    add_outcome(study.outcomes.front(), object);
    return object;
  }
  json::array results;
  for (const Outcome& outcome : study.outcomes) {
    json::object result = {{"jobs", study.trace.jobs.size()}};
    add_outcome(outcome, result);
    results.push_back(std::move(result));
  }
  object["results"] = std::move(results);
  return object;
}

}  // namespace bindd
