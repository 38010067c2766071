#pragma once

#include <cstdlib>
#include <string_view>

namespace bindd {

inline std::string_view environment(const char* name, std::string_view if_unset = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : if_unset;
}

}  // namespace bindd
