#include <algorithm>
#include <array>
#include <span>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/tools/stats/views.h"

namespace bindd {
namespace {

using enum Table::Style;

constexpr int64_t kLongestBar = 40;

struct Meaning {
  std::string_view key;
  std::string_view words;
};

constexpr std::array<Meaning, 6> kOutcomes = {{
    {"granted", ""},
    {"busy", "would fit once other jobs end"},
    {"never", "would not fit an idle host"},
    {"invalid", "malformed"},
    {"denied", "not permitted"},
    {"failed", "could not be enforced or recorded"},
}};

constexpr std::array<Meaning, 6> kStages = {{
    {"validation", "the request or its caller was not accepted"},
    {"policy", "the site's rules or its verifier refused"},
    {"counters", "too few units were free on the whole host"},
    {"filter", "too few units were left by the filters and the pool"},
    {"window", "too few units lay between -bstart and -bstop"},
    {"scan", "enough units were free, but not in the shape asked for"},
}};

std::string counts_text(std::string heading, const Counts& counts,
                        std::span<const Meaning> meanings) {
  Table table({{std::move(heading)}, {"REQUESTS", kRight}, {"", kWrapped}});
  for (const auto& [key, words] : meanings) {
    table.add({std::string(key), fmt::to_string(count_named(counts, key)), std::string(words)});
  }
  return table.to_string();
}

std::string microseconds_text(int64_t time) {
  if (time < 1000 || time % 1000 != 0) return fmt::format("{} us", time);
  return time % 1'000'000 != 0 ? fmt::format("{} ms", time / 1000)
                               : fmt::format("{} s", time / 1'000'000);
}

std::string histogram_text(const Statistics& stats) {
  struct Bar {
    std::string bound;
    int64_t count;
  };
  std::vector<Bar> bars;
  bars.reserve(stats.latency.size() + 1);
  int64_t below = 0;
  for (const auto& [le_us, count] : stats.latency) {
    bars.push_back({"up to " + microseconds_text(le_us), count - std::exchange(below, count)});
  }
  bars.push_back({"longer", stats.latency_count - below});
  while (bars.size() > 1 && bars.back().count == 0) bars.pop_back();

  int64_t most = 1;
  for (const Bar& bar : bars) most = std::max(most, bar.count);
  Table table({{"LATENCY"}, {"REQUESTS", kRight}, {""}});
  for (const auto& [bound, count] : bars) {
    const int64_t length = (std::max<int64_t>(count, 0) * kLongestBar + most - 1) / most;
    table.add({bound, fmt::to_string(count), std::string(length, '#')});
  }
  return table.to_string();
}

}  // namespace

std::string stats_text(const Statistics& stats) {
  int64_t requests = 0;
  for (const auto& [outcome, count] : stats.outcomes) requests += count;
  std::string text =
      fmt::format("{} and {} in {}\n\n{}\n{}", count_of(requests, "request"),
                  count_of(stats.releases, "release"), format_duration(stats.uptime * 1000),
                  counts_text("OUTCOME", stats.outcomes, kOutcomes),
                  counts_text("REFUSED AT", stats.stages, kStages));
  if (const int64_t timed = stats.latency_count; timed > 0) {
    text += fmt::format("\n{}mean {} us\n", histogram_text(stats), stats.latency_sum_us / timed);
  }
  if (stats.dropped_log_lines > 0) {
    text += fmt::format("\nThe log has lost {}, as nobody read it in time.\n",
                        count_of(stats.dropped_log_lines, "line"));
  }
  return text;
}

}  // namespace bindd
