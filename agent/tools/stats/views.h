// The answer of the Stats method, for people and for Prometheus.
#pragma once

#include <string>

#include "agent/api/answers.h"

namespace bindd {

std::string stats_text(const Statistics& stats);
// The gauges come from `status`.
std::string prometheus_text(const Statistics& stats, const HostStatus& status);

}  // namespace bindd
