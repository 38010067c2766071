#include "agent/tools/draw/svg.h"

#include <boost/algorithm/string/replace.hpp>

#include "agent/base/text.h"

namespace bindd {
namespace {

// printable() removes what XML forbids even as an entity.
std::string escaped(std::string_view text) {
  std::string xml = printable(text);
  boost::replace_all(xml, "&", "&amp;");
  boost::replace_all(xml, "<", "&lt;");
  boost::replace_all(xml, ">", "&gt;");
  return xml;
}

}  // namespace

void Svg::rectangle(const Box& box, const Paint& paint, std::string_view tooltip) {
  body_ += fmt::format(R"(<rect x="{}" y="{}" width="{}" height="{}" rx="{}" fill="{}")", box.x,
                       box.y, box.width, box.height, paint.radius, paint.fill);
  if (paint.stroke != "none") body_ += fmt::format(R"( stroke="{}")", paint.stroke);
  body_ += tooltip.empty() ? "/>\n" : fmt::format("><title>{}</title></rect>\n", escaped(tooltip));
}

void Svg::text(int x, int y, std::string_view words, const Font& font) {
  if (words.empty()) return;
  body_ +=
      fmt::format(R"(<text x="{}" y="{}" font-size="{}" fill="{}")", x, y, font.size, font.colour);
  if (font.anchor != "start") body_ += fmt::format(R"( text-anchor="{}")", font.anchor);
  if (font.bold) body_ += R"( font-weight="bold")";
  body_ += fmt::format(">{}</text>\n", escaped(words));
}

std::string Svg::document(int width, int height, std::string_view title) const {
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}")"
      R"( font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" xml:space="preserve">
<title>{2}</title>
<style>text {{ pointer-events: none }}</style>
<rect width="100%" height="100%" rx="8" fill="#ffffff"/>
{3}</svg>
)",
      width, height, escaped(title), body_);
}

}  // namespace bindd
