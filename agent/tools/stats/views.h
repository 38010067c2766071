// The answer of the Stats method, for people and for Prometheus.
#pragma once

#include <string>

#include "agent/api/json.h"

namespace bindd {

std::string stats_text(const json::object& stats);
// The gauges come from `status`.
std::string prometheus_text(const json::object& stats, const json::object& status);

}  // namespace bindd
