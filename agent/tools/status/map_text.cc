// The map in a terminal: a character for each thread, a word for each core, a line for each row.

#include <algorithm>
#include <map>
#include <span>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/tools/draw/palette.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

// A taller map is folded into two halves side by side, if they fit.
constexpr size_t kTallestUnfolded = 16;
constexpr int kFoldGap = 3;
constexpr int kRoomForCpus = 14;

std::string symbol_of(const HostMap::Thread& thread, const Marks& marks, const Screen& screen) {
  return thread.use == Use::kHeld ? marked(marks.label(thread.mark), thread.mark, screen)
                                  : std::string(marks.label_width(), static_cast<char>(thread.use));
}

std::string legend_text(const HostMap& map, const Screen& screen, std::string_view note = {}) {
  std::vector<std::string> entries;
  entries.reserve(map.legend.size() + 1);
  for (const Use use : map.legend) {
    entries.push_back(fmt::format("{} {}", static_cast<char>(use), describe(use)));
  }
  if (!note.empty()) entries.emplace_back(note);
  std::string text;
  std::string line;
  for (const std::string& entry : entries) {
    if (!line.empty() && display_width(line + entry) + 3 > screen.columns) {
      text += std::exchange(line, "") + '\n';
    }
    line += fmt::format("{}{}", line.empty() ? "" : "   ", entry);
  }
  return line.empty() ? text : fmt::format("{}{}\n", text, line);
}

class MapWriter {
 public:
  MapWriter(const HostMap& map, const Marks& marks, const Screen& screen)
      : map_(map), marks_(marks), screen_(screen) {
    for (size_t level = 0; level < map.levels.size(); ++level) {
      int width = display_width(level_name(map.levels[level]));
      for (const HostMap::Row& row : map.rows) {
        width = std::max(width, display_width(fmt::to_string(row.domains[level])));
      }
      label_widths_.push_back(width + 1);
      labels_width_ += width + 1;
    }
    for (const HostMap::Row& row : map.rows) {
      cores_width_ = std::max(cores_width_, display_width(cores_text(row.cores)));
    }
  }

  std::string text() const {
    const bool fold = map_.rows.size() > kTallestUnfolded &&
                      2 * (labels_width_ + cores_width_) + kFoldGap <= screen_.columns;
    return fold ? folded() : unfolded();
  }

 private:
  std::string folded() const {
    const std::span rows(map_.rows);
    const size_t half = (rows.size() + 1) / 2;
    const int offset = labels_width_ + cores_width_ + kFoldGap;
    const auto line = [&](std::span<const HostMap::Row> side, size_t i) {
      return labels(side, i) + cores_text(side[i].cores);
    };
    std::string text = fmt::format("{}{}\n", pad_right(headings(), offset), headings());
    for (size_t i = 0; i < half; ++i) {
      const std::string left = line(rows.first(half), i);
      text += half + i < rows.size() ? pad_right(left, offset) + line(rows.subspan(half), i) : left;
      text += '\n';
    }
    return text;
  }

  std::string unfolded() const {
    struct Line {
      std::string map;
      CpuSet cpus;
    };
    std::vector<Line> lines;
    int width = display_width(headings());
    for (size_t i = 0; i < map_.rows.size(); ++i) {
      std::string prefix = labels(map_.rows, i);
      const size_t per_line = cores_per_line(map_.rows[i]);
      for (std::span rest(map_.rows[i].cores); !rest.empty(); prefix.assign(labels_width_, ' ')) {
        const auto cores = rest.first(std::min(per_line, rest.size()));
        lines.push_back({prefix + cores_text(cores), cpus_of(cores)});
        width = std::max(width, display_width(lines.back().map));
        rest = rest.subspan(cores.size());
      }
    }
    // The lists are a help, and are left out where the kernel's numbers are too scattered to fit.
    width += 2;
    const bool with_cpus = std::all_of(lines.begin(), lines.end(), [&](const Line& line) {
      return width + std::max(display_width(line.cpus.to_string()), 4) <= screen_.columns;
    });
    std::string text = with_cpus ? pad_right(headings(), width) + "CPUs\n" : headings() + '\n';
    for (const Line& line : lines) {
      text +=
          fmt::format("{}\n", with_cpus ? fmt::format("{}{}", pad_right(line.map, width), line.cpus)
                                        : line.map);
    }
    return text;
  }

  // A row that is too long is cut into lines of a multiple of four cores.
  size_t cores_per_line(const HostMap::Row& row) const {
    size_t threads = 1;
    for (const HostMap::Core& core : row.cores) threads = std::max(threads, core.threads.size());
    const size_t room = std::max(screen_.columns - labels_width_ - kRoomForCpus, 1);
    const size_t most = std::max<size_t>(room / (threads * marks_.label_width() + 1), 1);
    return row.cores.size() <= most || most < 4 ? most : most / 4 * 4;
  }

  std::string headings() const {
    std::string text;
    for (size_t level = 0; level < map_.levels.size(); ++level) {
      text += pad_right(level_name(map_.levels[level]), label_widths_[level]);
    }
    return text + "cores";
  }

  // A domain is named on its first row.
  std::string labels(std::span<const HostMap::Row> rows, size_t i) const {
    std::string text;
    bool is_new = i == 0;
    for (size_t level = 0; level < map_.levels.size(); ++level) {
      const int domain = rows[i].domains[level];
      is_new = is_new || domain != rows[i - 1].domains[level];
      text += pad_right(!is_new      ? ""
                        : domain < 0 ? "-"
                                     : fmt::to_string(domain),
                        label_widths_[level]);
    }
    return text;
  }

  std::string cores_text(std::span<const HostMap::Core> cores) const {
    std::string text;
    for (const HostMap::Core& core : cores) {
      if (!text.empty()) text += ' ';
      for (const HostMap::Thread& thread : core.threads) text += symbol_of(thread, marks_, screen_);
    }
    return text;
  }

  static CpuSet cpus_of(std::span<const HostMap::Core> cores) {
    CpuSet cpus;
    for (const HostMap::Core& core : cores) {
      for (const HostMap::Thread& thread : core.threads) cpus.insert(thread.cpu);
    }
    return cpus;
  }

  const HostMap& map_;
  const Marks& marks_;
  const Screen& screen_;
  std::vector<int> label_widths_;
  int labels_width_ = 0;
  int cores_width_ = 0;
};

}  // namespace

std::string marked(std::string_view text, int mark, const Screen& screen) {
  return screen.colour ? nth_colour(mark).behind(text) : std::string(text);
}

std::string map_text(const HostMap& map, const Marks& marks, const Screen& screen) {
  return MapWriter(map, marks, screen).text() + legend_text(map, screen);
}

std::string dense_map_text(const HostMap& map, const Marks& marks, const Screen& screen) {
  // Each of the outermost domains begins a line, if they are few.
  constexpr size_t kMostNamed = 4;
  std::map<int, std::vector<std::string>> words;
  std::vector<std::string> all;
  for (const HostMap::Row& row : map.rows) {
    std::string word;
    for (const HostMap::Core& core : row.cores) {
      const auto held = std::ranges::find(core.threads, Use::kHeld, &HostMap::Thread::use);
      word += symbol_of(held != core.threads.end() ? *held : core.threads.front(), marks, screen);
    }
    if (!map.levels.empty()) words[row.domains.front()].push_back(word);
    all.push_back(std::move(word));
  }
  std::string text;
  if (words.size() < 2 || words.size() > kMostNamed || words.contains(-1)) {
    text = hanging("", join(all, " "), screen.columns);
  } else {
    for (const auto& [domain, own] : words) {
      text += hanging(fmt::format("{} {} ", level_name(map.levels.front()), domain), join(own, " "),
                      screen.columns);
    }
  }
  return text + legend_text(map, screen, "(a mark for each core)");
}

}  // namespace bindd
