// One edit of a site's file, which the doctor proposes and never makes.
#pragma once

#include <string>
#include <vector>

#include "agent/api/field.h"

namespace bindd::cli {

struct Change {
  std::string file;
  int line = 0;          // where `old_text` begins; 0 adds `new_text` at the end of the file
  std::string old_text;  // whole lines, without the last line end
  std::string new_text;  // empty to remove them

  static void fields(auto& self, auto&& field) {
    field(always("file"), self.file);
    field(if_any("line"), self.line);
    field(if_any("old"), self.old_text);
    field(always("new"), self.new_text);
  }
};

// To be made in order: a later one may change a line again.
using Changes = std::vector<Change>;

}  // namespace bindd::cli
