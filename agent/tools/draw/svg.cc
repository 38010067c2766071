#include "agent/tools/draw/svg.h"

#include "agent/base/text.h"

namespace bindd {
namespace {

// printable() removes what XML forbids even as an entity.
std::string escaped(std::string_view text) {
  std::string xml;
  for (const char letter : printable(text)) {
    if (letter == '<') {
      xml += "&lt;";
    } else if (letter == '>') {
      xml += "&gt;";
    } else if (letter == '&') {
      xml += "&amp;";
    } else {
      xml += letter;
    }
  }
  return xml;
}

template <typename Value>
std::string attribute(std::string_view name, const Value& value) {
  return fmt::format(R"( {}="{}")", name, value);
}

}  // namespace

void Svg::rectangle(const Box& box, const Paint& paint, std::string_view tooltip) {
  body_ += fmt::format("<rect{}{}{}{}{}{}", attribute("x", box.x), attribute("y", box.y),
                       attribute("width", box.width), attribute("height", box.height),
                       attribute("rx", paint.radius), attribute("fill", paint.fill));
  if (paint.stroke != "none") body_ += attribute("stroke", paint.stroke);
  body_ += tooltip.empty() ? "/>\n" : fmt::format("><title>{}</title></rect>\n", escaped(tooltip));
}

void Svg::text(int x, int y, std::string_view words, const Font& font) {
  if (words.empty()) return;
  body_ += fmt::format("<text{}{}{}{}", attribute("x", x), attribute("y", y),
                       attribute("font-size", font.size), attribute("fill", font.colour));
  if (font.anchor != "start") body_ += attribute("text-anchor", font.anchor);
  if (font.bold) body_ += attribute("font-weight", "bold");
  body_ += fmt::format(">{}</text>\n", escaped(words));
}

std::string Svg::document(int width, int height, std::string_view title) const {
  return fmt::format(
      "<svg{}{}{}{}{}{}>\n<title>{}</title>\n<style>text {{ pointer-events: none }}</style>\n<rect "
      "width=\"100%\" height=\"100%\" rx=\"8\" fill=\"#ffffff\"/>\n{}</svg>\n",
      attribute("xmlns", "http://www.w3.org/2000/svg"), attribute("width", width),
      attribute("height", height), attribute("viewBox", fmt::format("0 0 {} {}", width, height)),
      attribute("font-family", "DejaVu Sans Mono, Menlo, Consolas, monospace"),
      attribute("xml:space", "preserve"), escaped(title), body_);
}

}  // namespace bindd
