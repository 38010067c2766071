#include "agent/tools/name_list.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd::cli {

Result<std::set<std::string_view>> parse_names(std::string_view list,
                                               std::span<const std::string_view> known) {
  std::set<std::string_view> names;
  for (const std::string_view piece : split(list, ',')) {
    const std::string name = to_lower(trim(piece));
    if (name.empty()) continue;
    const auto found = std::find(known.begin(), known.end(), name);
    if (found == known.end()) {
      const std::vector<std::string> valid(known.begin(), known.end());
      return invalid(fmt::format("{} is not one of {}", quote(name), join(valid, " ")));
    }
    names.insert(*found);
  }
  return names;
}

}  // namespace bindd::cli
