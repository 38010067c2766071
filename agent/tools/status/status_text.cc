// The status in a terminal.

#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/cli/field_text.h"
#include "agent/cli/output.h"
#include "agent/tools/draw/layout.h"
#include "agent/tools/status/listing.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

using enum Table::Style;

std::string topology_text(std::string_view label, std::string_view letters, const Screen& screen) {
  if (screen.short_of_lines && display_width(fmt::format("{}{}", label, letters)) > screen.columns)
    return "";
  return hanging(label, printable(letters), screen.columns);
}

std::string jobs_text(const HostStatus& status, const Marks& marks, const Screen& screen) {
  if (status.jobs.empty()) return "No jobs.\n";
  Table table({{""},
               {"JOB", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"CPUS", kWrapped},
               {"AGE", kRight},
               {"STATE"},
               {"ENFORCED"}});
  for (const JobLine& line : job_lines(status, marks)) {
    table.add({marked(marks.label(line.mark), line.mark, screen), line.job, line.user, line.request,
               line.cpus, line.age, line.state, line.enforcement});
  }
  return table.to_string(screen.columns);
}

std::string waiters_text(const HostStatus& status, const Screen& screen) {
  if (status.waiters.empty()) return "";
  Table table({{"", kRight},
               {"WAITING", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"FOR", kRight}});
  int place = 0;
  for (const WaiterInfo& waiter : status.waiters) {
    const std::string_view parent = waiter.parent;
    table.add({fmt::to_string(++place), printable(waiter.job), user_name(waiter.uid),
               fmt::format("{}{}{}", brief_request(waiter.binding, waiter.slots),
                           parent.empty() ? "" : " in ", printable(parent)),
               age_of(waiter.since, status)});
  }
  return '\n' + table.to_string(screen.columns);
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

}  // namespace

std::string status_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                        const Screen& screen) {
  std::string text = fmt::format("{}{}\n{}\n{}{}", topology_text("", status.topology, screen),
                                 hanging("", headline(host, status), screen.columns),
                                 map_text(make_host_map(host, status, marks), marks, screen),
                                 jobs_text(status, marks, screen), waiters_text(status, screen));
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

std::string grant_text(const Grant& grant, const Screen& screen) {
  constexpr int kKeyWidth = 15;
  std::string text;
  for (auto& [key, words] : cli::field_texts(grant, ", ")) {
    if (key == "layout") continue;
    if (key == "since") words = format_time(grant.since * 1000);
    if (key == "ends") words = format_time(grant.ends.value_or(0) * 1000);
    if (key == "uid") words += fmt::format(" ({})", user_name(grant.uid));
    if (key == "creator") words += fmt::format(" ({})", user_name(grant.creator));
    text += hanging(pad_right(key, kKeyWidth), printable(words), screen.columns);
  }
  return grant.layout ? text + '\n' + cli::layout_table(grant) : text;
}

}  // namespace bindd
