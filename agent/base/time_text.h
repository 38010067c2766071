// Times and durations as people write them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd {

// A duration, or a time since the Unix epoch.
using Milliseconds = int64_t;

// "90" and "0.5" (seconds), "2h", "1h30m", "3d", "HH:MM:SS" or "D-HH:MM:SS". At most 100 years.
Result<Milliseconds> parse_duration(std::string_view text);
// "now", "+2h", or ISO 8601, which is local time unless it names a zone.
Result<Milliseconds> parse_time(std::string_view text, Milliseconds now);

// "45s", "3m20s", "2d4h": the two largest units.
std::string format_duration(Milliseconds duration);
// "2026-01-31T08:00:00Z"
std::string format_time(Milliseconds time);

}  // namespace bindd
