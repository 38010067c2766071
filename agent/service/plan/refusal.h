// Why a plan cannot be made.
#pragma once

#include "agent/base/enum_names.h"
#include "agent/base/result.h"

namespace bindd {

// Where a request was turned away.
enum class Stage { kValidation, kPolicy, kCounters, kFilter, kWindow, kScan };
constexpr auto names_of(Stage) {
  return std::to_array<std::string_view>(
      {"validation", "policy", "counters", "filter", "window", "scan"});
}

enum class Waiting {
  kCannotHelp,
  kOnPool,      // Only a change of the reservations, the parent or the site can help.
  kMayHelp,     // A change of the pool's jobs may help.
  kOnVerifier,  // The verifier said "busy", and may relent.
};

struct Refusal : Error {
  Stage stage = Stage::kValidation;
  Waiting waiting = Waiting::kCannotHelp;
};

template <typename T>
using OrRefusal = Result<T, Refusal>;

}  // namespace bindd
