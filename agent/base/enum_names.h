// The words for an enum's values. Declare them beside the enum, in its order:
//
//   enum class Colour { kRed, kGreen };
//   constexpr auto names_of(Colour) { return std::to_array<std::string_view>({"red", "green"}); }
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "agent/base/result.h"
#include "agent/base/text.h"

namespace bindd {

template <typename Enum>
concept NamedEnum = requires(Enum value) { names_of(value); };

template <NamedEnum Enum>
constexpr std::string_view to_string(Enum value) {
  return names_of(value).at(static_cast<size_t>(value));
}

// Ignores case, and accepts - for _.
template <NamedEnum Enum>
Result<Enum> parse_enum(std::string_view text) {
  std::string word = to_lower(trim(text));
  std::replace(word.begin(), word.end(), '-', '_');
  constexpr auto kNames = names_of(Enum{});
  const auto* found = std::find(kNames.begin(), kNames.end(), word);
  if (found != kNames.end()) return static_cast<Enum>(found - kNames.begin());
  return invalid(fmt::format("{} is not one of {}", quote(text), fmt::join(kNames, " ")));
}

}  // namespace bindd
