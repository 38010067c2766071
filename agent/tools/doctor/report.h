// What the doctor's checks have to say.
#pragma once

#include <string>
#include <vector>

#include "agent/base/enum_names.h"
#include "agent/tools/doctor/change.h"

namespace bindd::cli {

enum class Health { kOk, kWarning, kFault, kSkipped };
constexpr auto names_of(Health) {
  return std::to_array<std::string_view>({"ok", "warning", "fault", "skipped"});
}

struct Diagnosis {
  std::string_view check;
  Health status = Health::kOk;
  std::string detail;
  std::string fix;
  Changes changes;

  static void fields(auto& self, auto&& field) {
    field(always("check"), self.check);
    field(always("status"), self.status);
    field(always("detail"), self.detail);
    field(if_any("fix"), self.fix);
    field(if_any("changes"), self.changes);
  }
};

// That of one check. Its words hold text from the site's files, so it makes them printable.
class Report {
 public:
  explicit Report(std::string_view check) : check_(check) {}

  void fault(std::string_view detail, std::string_view fix, Changes changes = {});
  // Jobs are bound all the same.
  void warn(std::string_view detail, std::string_view fix, Changes changes = {});
  void skip(std::string_view why);
  // Says nothing if the check has found a fault, or had to skip a part. A fault takes it back.
  void ok(std::string_view detail);

  const std::vector<Diagnosis>& diagnoses() const { return diagnoses_; }

 private:
  std::string_view check_;
  std::vector<Diagnosis> diagnoses_;
};

}  // namespace bindd::cli
