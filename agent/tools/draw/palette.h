// Colours that tell things apart, the same in a terminal and in a picture.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "agent/base/text.h"

namespace bindd {

// A place in the 6 x 6 x 6 cube of a 256-colour terminal.
struct Colour {
  int red;
  int green;
  int blue;

  std::string hex() const {
    constexpr std::array<std::string_view, 6> kLevels = {"00", "5f", "87", "af", "d7", "ff"};
    return fmt::format("#{}{}{}", kLevels[red], kLevels[green], kLevels[blue]);
  }
  // Black text on this colour, which reads on dark and light terminals alike.
  std::string behind(std::string_view text) const {
    return fmt::format("\x1b[38;5;16;48;5;{}m{}\x1b[0m", 16 + 36 * red + 6 * green + blue, text);
  }
};

// Neighbouring colours differ in hue. The colours repeat after 24.
inline Colour nth_colour(int index) {
  constexpr std::array<Colour, 24> kColours = {
      {{1, 3, 5}, {5, 3, 1}, {2, 4, 2}, {5, 2, 2}, {3, 2, 5}, {5, 4, 1}, {1, 4, 4}, {5, 3, 4},
       {3, 4, 1}, {3, 4, 5}, {4, 3, 2}, {4, 2, 4}, {1, 3, 2}, {5, 2, 1}, {3, 3, 5}, {4, 4, 2},
       {0, 3, 4}, {5, 2, 3}, {3, 5, 4}, {4, 3, 0}, {4, 3, 5}, {2, 3, 1}, {5, 4, 3}, {2, 3, 4}}};
  return kColours[index % kColours.size()];
}

}  // namespace bindd
