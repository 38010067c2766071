// Rewrites XML, as people and other tools save it, for hwloc. hwloc's own parser reads only the
// form that hwloc writes, and sets no limit on nesting or size.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd {

// The deepest nesting of XML or of a synthetic description. Real hosts have about 20 levels.
inline constexpr int kMaxTopologyDepth = 100;

struct HwlocXml {
  std::string text;
  int format = 1;  // the major version in <topology version="2.0">; format 1 gives none
};

Result<HwlocXml> rewrite_for_hwloc(std::string_view xml);

}  // namespace bindd
