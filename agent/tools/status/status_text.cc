// The status in a terminal.

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "agent/base/environment.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/cli/field_text.h"
#include "agent/cli/output.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

constexpr int kKeyWidth = 16;

bool fits_screen(std::string_view text, const Screen& screen) {
  return screen.rows == 0 || std::ranges::count(text, '\n') <= screen.rows;
}

std::string without_blank_lines(std::string text) {
  const auto both_end_lines = [](char a, char b) { return a == '\n' && b == '\n'; };
  text.erase(std::unique(text.begin(), text.end(), both_end_lines), text.end());
  return text;
}

}  // namespace

Screen Screen::present(bool is_redrawn) {
  constexpr int kNarrowest = 40;
  Screen screen{.is_terminal = isatty(STDOUT_FILENO) == 1 && environment("TERM") != "dumb"};
  screen.colour = screen.is_terminal && environment("NO_COLOR").empty();
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return screen;
  if (size.ws_col > 0) screen.columns = std::max<int>(size.ws_col, kNarrowest);
  // The cursor rests on the last row.
  if (is_redrawn && screen.is_terminal && size.ws_row > 2) screen.rows = size.ws_row - 1;
  return screen;
}

std::string headline(const HostDescription& host, const HostStatus& status) {
  const std::string letters = to_lower(host.topology);
  const int64_t sockets = std::ranges::count(letters, 's');
  return fmt::format(
      "{}{}, {}: {} free, {}", sockets > 0 ? count_of(sockets, "socket") + ", " : "",
      count_of(std::ranges::count(letters, 'c') + std::ranges::count(letters, 'e'), "core"),
      count_of(std::ssize(host.cpus), "thread"), status.free.size(),
      count_of(std::ssize(status.jobs), "job"));
}

std::string status_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                        const Screen& screen) {
  const HostMap map = make_host_map(host, status, marks);
  const std::string head = topology_text("", status.topology, screen) +
                           hanging("", headline(host, status), screen.columns) + '\n';
  const auto page = [&](std::string_view drawn, size_t most_jobs) {
    return fmt::format("{}{}\n{}", head, drawn, lists_text(host, status, marks, screen, most_jobs));
  };
  std::string text = page(map_text(map, marks, screen), SIZE_MAX);
  if (!fits_screen(text, screen)) text = without_blank_lines(text);
  if (fits_screen(text, screen)) return text;

  // Next the map gives way, and last the ends of the lists.
  const std::string dense = dense_map_text(map, marks, screen);
  text = page(dense, SIZE_MAX);
  for (size_t most = screen.rows; most > 0 && !fits_screen(text, screen); --most) {
    text = without_blank_lines(page(dense, most));
  }
  return text;
}

std::string waiter_text(const WaiterInfo& waiter, const Screen& screen) {
  std::string text;
  for (auto& [key, words] : cli::field_texts(waiter, "; ")) {
    if (key == "pid_start") continue;
    if (key == "since") words = format_time(waiter.since * 1000);
    if (key == "uid") words += fmt::format(" ({})", user_name(waiter.uid));
    text += hanging(pad_right(key, kKeyWidth), printable(words), screen.columns);
  }
  return text;
}

std::string grant_text(const Grant& grant, const Screen& screen) {
  std::string text;
  for (auto& [key, words] : cli::field_texts(grant, "; ")) {
    if (key == "layout") continue;
    if (key == "topology") words = cli::abridged(words);
    if (key == "since") words = format_time(grant.since * 1000);
    if (key == "ends") words = format_time(grant.ends.value_or(0) * 1000);
    if (key == "uid") words += fmt::format(" ({})", user_name(grant.uid));
    if (key == "creator") words += fmt::format(" ({})", user_name(grant.creator));
    text += hanging(pad_right(key, kKeyWidth), printable(words), screen.columns);
  }
  return grant.layout ? text + '\n' + cli::layout_table(grant) : text;
}

}  // namespace bindd
