#include "agent/tools/doctor/report.h"

namespace bindd::cli {

void Report::fault(std::string_view detail, std::string_view fix, Changes changes) {
  diagnoses_.push_back(
      {check_, Health::kFault, printable(detail), printable(fix), std::move(changes)});
}

void Report::skip(std::string_view why) {
  diagnoses_.push_back({check_, Health::kSkipped, printable(why)});
}

void Report::ok(std::string_view detail) {
  if (diagnoses_.empty()) diagnoses_.push_back({check_, Health::kOk, printable(detail)});
}

}  // namespace bindd::cli
