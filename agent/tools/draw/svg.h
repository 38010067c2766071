// A small SVG drawing. Text is always escaped, so it cannot become markup.
#pragma once

#include <string>
#include <string_view>

namespace bindd {

class Svg {
 public:
  static constexpr std::string_view kInk = "#1f2933";
  static constexpr std::string_view kFaintInk = "#66727f";
  static constexpr std::string_view kPanel = "#f1f4f7";
  static constexpr std::string_view kRule = "#c9d1d9";

  struct Box {
    int x;
    int y;
    int width;
    int height;
  };
  struct Paint {
    std::string_view fill;
    std::string_view stroke = "none";
    int radius = 2;
  };
  struct Font {
    int size = 12;
    std::string_view colour = kInk;
    std::string_view anchor = "start";  // or middle, or end
    bool bold = false;
  };

  // A viewer shows `tooltip` when the pointer rests on the box.
  void rectangle(const Box& box, const Paint& paint, std::string_view tooltip = {});
  // `y` is the baseline.
  void text(int x, int y, std::string_view words, const Font& font);
  // All text is monospaced, so that its extent is known.
  static int text_width(int columns, int size) { return (columns * size * 61 + 99) / 100; }

  std::string document(int width, int height, std::string_view title) const;

 private:
  std::string body_;
};

}  // namespace bindd
