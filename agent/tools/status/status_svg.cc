// The status as a picture: a panel for each outermost domain, a tile for each core, then the jobs.

#include <algorithm>
#include <span>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/tools/draw/palette.h"
#include "agent/tools/draw/svg.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

constexpr int kMargin = 20;
constexpr int kPadding = 12;
constexpr int kTileHeight = 20;
constexpr int kTileGap = 4;
constexpr int kLineHeight = 20;
constexpr int kFontSize = 12;
constexpr int kTextColumns = 112;
constexpr int kWidestPanels = 1000;
constexpr size_t kCoresPerLine = 16;

using Rows = std::span<const HostMap::Row>;

std::string fill_of(const HostMap::Thread& thread) {
  if (thread.use == Use::kHeld) return nth_colour(thread.mark).hex();
  if (thread.use == Use::kFree || thread.use == Use::kFreeEfficiency) return "#ffffff";
  if (thread.use == Use::kPromised) return "#fff3c4";
  return thread.use == Use::kShared ? "#ff4d4d" : "#c9d1d9";
}

class Picture {
 public:
  Picture(const HostMap& map, const Marks& marks)
      : map_(map), marks_(marks), thread_width_(8 + 7 * marks.label_width()) {
    for (const HostMap::Row& row : map.rows) {
      labels_width_ = std::max(labels_width_, text_width(label(row, nullptr)) + kPadding);
      int width = 0;
      for (size_t i = 0; i < std::min(row.cores.size(), kCoresPerLine); ++i) {
        width += core_width(row.cores[i]) + kTileGap;
      }
      cores_width_ = std::max(cores_width_, width);
      cpus_width_ = std::max(cpus_width_, text_width(cpus_label(row)));
    }
  }

  void add_title(std::string_view title) {
    constexpr int kTitleSize = 15;
    svg_.text(kMargin, y_ + kTitleSize, title, {.size = kTitleSize, .bold = true});
    grow(kMargin + Svg::text_width(display_width(title), kTitleSize));
    y_ += kTitleSize + kPadding + 4;
  }

  void add_map() {
    const int width = 2 * kPadding + labels_width_ + cores_width_ + kPadding / 2 + cpus_width_;
    int x = kMargin;
    int bottom = y_;
    for (Rows rest(map_.rows); !rest.empty(); x += width + kPadding) {
      if (x > kMargin && x + width > kWidestPanels) {
        x = kMargin;
        y_ = bottom + kPadding;
      }
      const Rows rows = first_panel(rest);
      bottom = std::max(bottom, draw_panel(rows, x, width));
      rest = rest.subspan(rows.size());
    }
    y_ = bottom + kPadding;
  }

  void add_legend() {
    int x = kMargin;
    for (const Use use : map_.legend) {
      draw_core({use == Use::kFreeEfficiency, {{.cpu = -1, .use = use}}}, x, y_);
      x += kTileHeight + 8 * marks_.label_width();
      svg_.text(x, y_ + 14, describe(use), {.colour = Svg::kFaintInk});
      x += text_width(describe(use)) + kMargin;
      grow(x - kMargin);
    }
    if (!map_.legend.empty()) y_ += kTileHeight + kPadding;
  }

  // The same lines as in a terminal. Each of the first lines that begin with a label is a job's.
  void add_lists(std::string_view text, const HostStatus& status) {
    const auto jobs = jobs_by_lineage(status);
    auto job = jobs.begin();
    std::string_view colour = Svg::kInk;
    for (const std::string_view line : split(text.substr(0, text.size() - 1), '\n')) {
      if (job != jobs.end() && !line.starts_with(' ')) add_swatch(marks_.of(*(job++)->second));
      if (line.starts_with("Warning: ")) colour = "#b42318";
      svg_.text(kMargin + kTileGap, y_ + 14, line, {.colour = colour});
      grow(kMargin + kTileGap + text_width(line));
      y_ += line.empty() ? kPadding / 2 : kLineHeight;
    }
  }

  std::string document(std::string_view title) const {
    return svg_.document(right_ + kMargin, y_ + kMargin - kTileGap, title);
  }

 private:
  static int text_width(std::string_view text) {
    return Svg::text_width(display_width(text), kFontSize);
  }
  static std::string cpus_label(const HostMap::Row& row) {
    constexpr size_t kLongest = 24;
    const std::string list = row.cpus.to_string();
    return list.size() <= kLongest ? list : "";
  }
  static Rows first_panel(Rows rows) {
    size_t count = 1;
    while (count < rows.size() &&
           (rows[0].domains.empty() || rows[count].domains[0] == rows[0].domains[0])) {
      ++count;
    }
    return rows.first(count);
  }

  void grow(int right) { right_ = std::max(right_, right); }
  int core_width(const HostMap::Core& core) const {
    return std::max(thread_width_ * static_cast<int>(core.threads.size()), kTileHeight);
  }

  std::string domain_name(const HostMap::Row& row, size_t level) const {
    const std::string_view name = level_name(map_.levels[level]);
    return row.domains[level] < 0 ? fmt::format("no {}", name)
                                  : fmt::format("{} {}", name, row.domains[level]);
  }

  // The inner domains that begin at this row.
  std::string label(const HostMap::Row& row, const HostMap::Row* previous) const {
    std::string text;
    for (size_t level = 1; level < row.domains.size(); ++level) {
      const bool is_new = previous == nullptr || previous->domains[level] != row.domains[level];
      const std::string_view name = level_name(map_.levels[level]);
      const int width = display_width(fmt::format("{} {}", name, map_.rows.back().domains[level]));
      text += fmt::format("{}{}", level > 1 ? "  " : "",
                          pad_right(is_new ? domain_name(row, level) : "", width));
    }
    return text;
  }

  // Returns the panel's lower edge.
  int draw_panel(Rows rows, int x, int width) {
    constexpr int kPitch = kTileHeight + kTileGap;
    const auto lines_of = [](const HostMap::Row& row) {
      return static_cast<int>((row.cores.size() + kCoresPerLine - 1) / kCoresPerLine);
    };
    int height = 2 * kPadding + kLineHeight;
    for (const HostMap::Row& row : rows) height += kPitch * lines_of(row);
    svg_.rectangle({x, y_, width, height}, {Svg::kPanel, Svg::kRule, 6});
    grow(x + width);
    svg_.text(x + kPadding, y_ + kPadding + 10,
              map_.levels.empty() ? "host" : domain_name(rows[0], 0), {.bold = true});
    int y = y_ + kPadding + kLineHeight + kTileGap;
    const HostMap::Row* previous = nullptr;
    for (const HostMap::Row& row : rows) {
      svg_.text(x + kPadding, y + 14, label(row, std::exchange(previous, &row)), {});
      svg_.text(x + width - kPadding - cpus_width_, y + 14, cpus_label(row),
                {.colour = Svg::kFaintInk});
      for (size_t i = 0, offset = 0; i < row.cores.size(); ++i) {
        if (i % kCoresPerLine == 0) offset = 0;
        draw_core(row.cores[i], x + kPadding + labels_width_ + static_cast<int>(offset),
                  y + kPitch * static_cast<int>(i / kCoresPerLine));
        offset += core_width(row.cores[i]) + kTileGap;
      }
      y += kPitch * lines_of(row);
    }
    return y_ + height;
  }

  // Neighbouring threads with the same use make one tile. Efficiency cores are round.
  void draw_core(const HostMap::Core& core, int x, int y) {
    const int thread_width = core_width(core) / static_cast<int>(core.threads.size());
    for (auto first = core.threads.begin(), end = first; first != core.threads.end(); first = end) {
      CpuSet cpus;
      for (; end != core.threads.end() && end->use == first->use && end->mark == first->mark;
           ++end) {
        if (end->cpu >= 0) cpus.insert(end->cpu);
      }
      const int width = thread_width * static_cast<int>(end - first);
      const bool held = first->use == Use::kHeld;
      const bool free = first->use == Use::kFree || first->use == Use::kFreeEfficiency;
      svg_.rectangle({x, y, width, kTileHeight},
                     {fill_of(*first), held ? "none" : Svg::kRule, core.efficiency ? 10 : 3},
                     cpus.empty() ? "" : name_cpus(cpus));
      if (!free) {
        svg_.text(x + width / 2, y + 14,
                  held ? marks_.label(first->mark) : fmt::to_string(static_cast<char>(first->use)),
                  {.size = 11, .anchor = "middle"});
      }
      x += width;
    }
  }

  void add_swatch(int mark) {
    svg_.rectangle(
        {kMargin, y_ + 1, text_width(marks_.label(mark)) + 2 * kTileGap, kLineHeight - 3},
        {nth_colour(mark).hex(), "none", 3});
  }

  const HostMap& map_;
  const Marks& marks_;
  const int thread_width_;
  int labels_width_ = 0;
  int cores_width_ = 0;
  int cpus_width_ = 0;
  Svg svg_;
  int y_ = kMargin - kTileGap;
  int right_ = 0;
};

}  // namespace

std::string status_svg(const HostDescription& host, const HostStatus& status, const Marks& marks) {
  const HostMap map = make_host_map(host, status, marks);
  const std::string title = headline(host, status);
  Picture picture(map, marks);
  picture.add_title(title);
  picture.add_map();
  picture.add_legend();
  picture.add_lists(lists_text(host, status, marks, {.columns = kTextColumns}), status);
  return picture.document(title);
}

}  // namespace bindd
