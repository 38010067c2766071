#include "agent/tools/doctor/checks.h"

namespace bindd::cli {

void Report::fault(std::string detail, std::string fix) {
  diagnoses_.push_back({check_, "fault", std::move(detail), std::move(fix)});
}

void Report::skip(std::string why) { diagnoses_.push_back({check_, "skipped", std::move(why)}); }

void Report::ok(std::string detail) {
  if (diagnoses_.empty()) diagnoses_.push_back({check_, "ok", std::move(detail)});
}

}  // namespace bindd::cli
