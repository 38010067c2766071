// The status in a terminal.

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <span>

#include "agent/base/environment.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/cli/field_text.h"
#include "agent/cli/output.h"
#include "agent/tools/status/listing.h"
#include "agent/tools/status/usage.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

using enum Table::Style;

constexpr size_t kDeepestIndent = 3;

std::string topology_text(std::string_view label, std::string_view letters, const Screen& screen) {
  const std::string shown = cli::abridged(letters, "");
  return shown.empty() ? "" : hanging(label, printable(shown), screen.columns);
}

std::string more_text(size_t all, size_t shown) {
  return all > shown ? fmt::format("   and {} more\n", all - shown) : "";
}

std::string jobs_text(const HostStatus& status, size_t most, const Marks& marks,
                      const Screen& screen) {
  if (status.jobs.empty()) return "No jobs.\n";
  Table table({{""},
               {"JOB", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"CPUS", kWrapped},
               {"AGE", kRight},
               {"STATE"},
               {"ENFORCED"}});
  std::vector<const Grant*> grants;
  for (const auto& [lineage, job] : jobs_by_lineage(status)) {
    if (grants.size() == most) break;
    grants.push_back(job);
    const int mark = marks.of(*job);
    const std::string indent(std::min(lineage.size() - 1, kDeepestIndent), ' ');
    table.add({marked(marks.label(mark), mark, screen), indent + job_name(*job),
               user_name(job->uid), brief_request(job->binding, std::ssize(job->slots)),
               holding_text(*job), age_of(job->since, status), std::string(to_string(job->state)),
               std::string(to_string(job->enforcement))});
  }
  add_usage_columns(table, grants, screen.columns);
  return table.to_string(screen.columns) + more_text(status.jobs.size(), most);
}

std::string waiters_text(const HostStatus& status, size_t most, const Screen& screen) {
  if (status.waiters.empty()) return "";
  Table table({{"", kRight},
               {"WAITING", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"FOR", kRight}});
  int place = 0;
  for (const WaiterInfo& waiter :
       std::span(status.waiters).first(std::min(most, status.waiters.size()))) {
    const std::string_view parent = waiter.parent;
    table.add({fmt::to_string(++place), printable(waiter.job), user_name(waiter.uid),
               fmt::format("{}{}{}", brief_request(waiter.binding, waiter.slots),
                           parent.empty() ? "" : " in ", printable(parent)),
               age_of(waiter.since, status)});
  }
  return '\n' + table.to_string(screen.columns) + more_text(status.waiters.size(), most);
}

std::string reservation_text(const Grant& reservation, const Marks& marks, const Screen& screen) {
  std::vector<std::string> users;
  for (const uid_t uid : reservation.users.value_or(std::vector<uid_t>())) {
    users.push_back(user_name(uid));
  }
  const int mark = marks.of(reservation);
  const bool active = reservation.active.value_or(false);
  const std::string symbol = active ? marked(marks.label(mark), mark, screen)
                                    : fmt::to_string(static_cast<char>(Use::kPromised));
  const std::string indent(display_width(symbol) + 2, ' ');
  const std::string what =
      fmt::format("Reservation {}{}: CPUs {}{}{}", job_name(reservation), active ? " (active)" : "",
                  reservation.cpus, users.empty() ? "" : " for ", join(users, ", "));
  const std::string when = fmt::format("from {} until {}", reservation.from, reservation.until);
  return fmt::format("\n{}{}{}", hanging(symbol + "  ", printable(what), screen.columns),
                     hanging(indent, printable(when), screen.columns),
                     topology_text(indent, reservation.topology, screen));
}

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

std::string lists_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                       const Screen& screen, size_t most_jobs) {
  std::string text =
      jobs_text(status, most_jobs, marks, screen) +
      waiters_text(status, most_jobs == SIZE_MAX ? SIZE_MAX : (most_jobs + 3) / 4, screen);
  for (const Grant& reservation : status.reservations) {
    text += reservation_text(reservation, marks, screen);
  }
  if (const std::string gpus = gpu_holders(host, status, marks); !gpus.empty()) {
    text += '\n' + hanging("GPUs: ", gpus, screen.columns);
  }
  text += '\n' + hanging("Largest request that fits: ", largest_requests(status), screen.columns);
  for (const std::string& warning : warnings_of(status)) {
    text += hanging("Warning: ", warning, screen.columns);
  }
  return text;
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

std::string grant_text(const Grant& grant, const Screen& screen) {
  constexpr int kKeyWidth = 15;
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
