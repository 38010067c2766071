// What the doctor's checks have to say.
#pragma once

#include <string>
#include <vector>

#include "agent/api/field.h"
#include "agent/base/enum_names.h"

namespace bindd::cli {

// One edit of a site's file, which the doctor proposes and never makes.
struct Edit {
  std::string file;
  int line = 0;          // where `old_text` begins; 0 adds `new_text` at the end of the file
  std::string old_text;  // whole lines, without the last line end
  std::string new_text;  // empty to remove those lines

  static void fields(auto& self, auto&& field) {
    field(always("file"), self.file);
    field(if_any("line"), self.line);
    field(if_any("old"), self.old_text);
    field(always("new"), self.new_text);
  }
};

// Edits must be made in order, since a later edit may change the same line again.
using Edits = std::vector<Edit>;

enum class Health { kOk, kWarning, kFault, kSkipped };
constexpr auto names_of(Health) {
  return std::to_array<std::string_view>({"ok", "warning", "fault", "skipped"});
}

struct Diagnosis {
  std::string_view check;
  Health status = Health::kOk;
  std::string detail;
  std::string fix;
  Edits changes;

  static void fields(auto& self, auto&& field) {
    field(always("check"), self.check);
    field(always("status"), self.status);
    field(always("detail"), self.detail);
    field(if_any("fix"), self.fix);
    field(if_any("changes"), self.changes);
  }
};

// The report of one check. It makes its text printable, because it quotes the site's files.
class Report {
 public:
  explicit Report(std::string_view check) : check_(check) {}

  void fault(std::string_view detail, std::string_view fix, Edits changes = {});
  // A warning means that jobs are still bound.
  void warn(std::string_view detail, std::string_view fix, Edits changes = {});
  void skip(std::string_view why);
  // Has no effect if the check found a fault or skipped a part. A later fault withdraws the "ok".
  void ok(std::string_view detail);

  const std::vector<Diagnosis>& diagnoses() const { return diagnoses_; }

 private:
  std::string_view check_;
  std::vector<Diagnosis> diagnoses_;
};

}  // namespace bindd::cli
