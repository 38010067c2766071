// A small bar chart for each measure, with a bar for each candidate.

#include <algorithm>
#include <cmath>

#include "agent/base/layout.h"
#include "agent/tools/draw/palette.h"
#include "agent/tools/draw/svg.h"
#include "agent/tools/simulate/report.h"

namespace bindd {
namespace {

constexpr int kMargin = 20;
constexpr int kPadding = 12;
constexpr int kTitleHeight = 64;
constexpr int kHeadingHeight = 34;
constexpr int kBarPitch = 22;
constexpr int kLongestBar = 150;
constexpr int kValueWidth = 68;
constexpr int kChartsAcross = 3;

void draw_chart(const Measure& measure, const std::vector<Outcome>& outcomes, const Svg::Box& box,
                Svg& svg) {
  svg.rectangle(box, {Svg::kPanel, Svg::kRule, 6});
  svg.text(box.x + kPadding, box.y + kPadding + 10, measure.label, {.bold = true});
  double full_scale = measure.kind == Measure::Kind::kFraction ? 1 : 0;
  for (const Outcome& outcome : outcomes) full_scale = std::max(full_scale, measure.of(outcome));

  const int axis = box.x + box.width - kValueWidth - kLongestBar;
  for (int i = 0; i < std::ssize(outcomes); ++i) {
    const int y = box.y + kHeadingHeight + i * kBarPitch;
    const double share = full_scale > 0 ? measure.of(outcomes[i]) / full_scale : 0;
    const int length = std::max(static_cast<int>(std::lround(share * kLongestBar)), 1);
    svg.text(axis - kPadding / 2, y + 12, outcomes[i].name, {.anchor = "end"});
    svg.rectangle({axis, y, length, kBarPitch - 6}, {nth_colour(i).hex()});
    svg.text(axis + length + kPadding / 2, y + 12, measure.text(outcomes[i]),
             {.colour = Svg::kFaintInk});
  }
}

}  // namespace

std::string report_svg(const Study& study) {
  int name_columns = 0;
  for (const Outcome& outcome : study.outcomes) {
    name_columns = std::max(name_columns, display_width(outcome.name));
  }
  const int width = 2 * kPadding + Svg::text_width(name_columns, 12) + kLongestBar + kValueWidth;
  const int height = kHeadingHeight + static_cast<int>(study.outcomes.size()) * kBarPitch + 6;

  Svg svg;
  svg.text(kMargin, kMargin + 12, headline(study), {.size = 15, .bold = true});
  svg.text(kMargin, kMargin + 32, scheduling_rule(study), {.colour = Svg::kFaintInk});
  Svg::Box box{};
  int charts = 0;
  for (const Measure& measure : measures()) {
    if (!measure.plotted) continue;
    box = {kMargin + charts % kChartsAcross * (width + kPadding),
           kTitleHeight + charts / kChartsAcross * (height + kPadding), width, height};
    draw_chart(measure, study.outcomes, box, svg);
    ++charts;
  }
  return svg.document(2 * kMargin + kChartsAcross * (width + kPadding) - kPadding,
                      box.y + height + kMargin, headline(study));
}

}  // namespace bindd
