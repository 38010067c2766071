#include "agent/tools/doctor/report.h"

#include <algorithm>

namespace bindd::cli {

void Report::fault(std::string_view detail, std::string_view fix, Edits changes) {
  std::erase_if(diagnoses_, [](const Diagnosis& said) { return said.status == Health::kOk; });
  diagnoses_.push_back(
      {check_, Health::kFault, printable(detail), printable(fix), std::move(changes)});
}

void Report::warn(std::string_view detail, std::string_view fix, Edits changes) {
  diagnoses_.push_back(
      {check_, Health::kWarning, printable(detail), printable(fix), std::move(changes)});
}

void Report::skip(std::string_view why) {
  diagnoses_.push_back({check_, Health::kSkipped, printable(why)});
}

void Report::ok(std::string_view detail) {
  if (std::ranges::count(diagnoses_, Health::kWarning, &Diagnosis::status) ==
      std::ssize(diagnoses_)) {
    diagnoses_.insert(diagnoses_.begin(), {check_, Health::kOk, printable(detail)});
  }
}

}  // namespace bindd::cli
