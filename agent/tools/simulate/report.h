// What simulations found, as a table, as JSON and as a plot.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "agent/api/json.h"
#include "agent/tools/simulate/replay/simulation.h"

namespace bindd {

struct Study {
  const Scenario& scenario;
  const Trace& trace;
  std::string counting;  // a sentence that says how the trace's CPUs were interpreted
  bool is_comparison = false;
  std::vector<Outcome> outcomes;
};

std::string report_text(const Study& study);
json::object report_json(const Study& study);
std::string report_svg(const Study& study);

// One figure of an outcome: a row of the table, a key of the JSON, and perhaps a plot.
struct Measure {
  enum class Kind { kCount, kSeconds, kFraction, kMean };

  std::string_view key;
  std::string_view label;
  Kind kind;
  bool plotted;
  double (*of)(const Outcome&);

  std::string text(const Outcome& outcome) const;
};
std::span<const Measure> measures();

// "Jobs start in order, without backfill, on the first host that fits."
std::string scheduling_rule(const Study& study);
// "1000 jobs on 10 hosts of 64 threads"
std::string headline(const Study& study);

}  // namespace bindd
