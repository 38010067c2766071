// The status in a terminal.

#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/tools/draw/layout.h"
#include "agent/tools/status/listing.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

using enum Table::Style;

std::string topology_text(std::string_view label, const json::object& owner, const Screen& screen) {
  const std::string_view letters = text_at(owner, "topology");
  if (screen.short_of_lines && display_width(fmt::format("{}{}", label, letters)) > screen.columns)
    return "";
  return hanging(label, printable(letters), screen.columns);
}

std::string jobs_text(const json::object& status, const Marks& marks, const Screen& screen) {
  if (array_at(status, "jobs").empty()) return "No jobs.\n";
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

std::string waiters_text(const json::object& status, const Screen& screen) {
  if (array_at(status, "waiters").empty()) return "";
  Table table({{"", kRight},
               {"WAITING", kWrapped},
               {"USER", kWrapped},
               {"REQUEST", kWrapped},
               {"FOR", kRight}});
  int place = 0;
  for (const json::value& entry : array_at(status, "waiters")) {
    const json::object& waiter = entry.as_object();
    const std::string_view parent = text_at(waiter, "parent");
    table.add({fmt::to_string(++place), job_name(waiter), user_name(integer_at(waiter, "uid")),
               fmt::format("{}{}{}",
                           brief_request(text_at(waiter, "binding"), integer_at(waiter, "slots")),
                           parent.empty() ? "" : " in ", printable(parent)),
               age_of(waiter, status)});
  }
  return '\n' + table.to_string(screen.columns);
}

std::string reservation_text(const json::object& reservation, const Marks& marks,
                             const Screen& screen) {
  std::vector<std::string> users;
  for (const json::value& uid : array_at(reservation, "users")) {
    users.push_back(user_name(uid.to_number<int64_t>()));
  }
  const int mark = marks.of(reservation);
  const bool active = flag_at(reservation, "active");
  const std::string symbol = active ? marked(marks.label(mark), mark, screen)
                                    : fmt::to_string(static_cast<char>(Use::kPromised));
  const std::string indent(display_width(symbol) + 2, ' ');
  const std::string what =
      fmt::format("Reservation {}{}: CPUs {}{}{}", job_name(reservation), active ? " (active)" : "",
                  text_at(reservation, "cpus"), users.empty() ? "" : " for ", join(users, ", "));
  const std::string when =
      fmt::format("from {} until {}", text_at(reservation, "from"), text_at(reservation, "until"));
  return fmt::format("\n{}{}{}", hanging(symbol + "  ", printable(what), screen.columns),
                     hanging(indent, printable(when), screen.columns),
                     topology_text(indent, reservation, screen));
}

}  // namespace

std::string status_text(const json::object& topology, const json::object& status,
                        const Marks& marks, const Screen& screen) {
  std::string text = fmt::format("{}{}\n{}\n{}{}", topology_text("", status, screen),
                                 hanging("", headline(topology, status), screen.columns),
                                 map_text(make_host_map(topology, status, marks), marks, screen),
                                 jobs_text(status, marks, screen), waiters_text(status, screen));
  for (const json::value& reservation : array_at(status, "reservations")) {
    text += reservation_text(reservation.as_object(), marks, screen);
  }
  text += '\n' + hanging("Largest request that fits: ", largest_requests(status), screen.columns);
  for (const std::string& warning : warnings_of(status)) {
    text += hanging("Warning: ", warning, screen.columns);
  }
  return text;
}

std::string grant_text(const json::object& grant, const Screen& screen) {
  constexpr int kKeyWidth = 15;
  std::string text;
  for (const auto& [key, value] : grant) {
    std::string words = words_of(value);
    if (value.is_number() && (key == "since" || key == "ends")) {
      words = format_time(integer_at(grant, key) * 1000);
    } else if (key == "uid" || key == "creator") {
      words += fmt::format(" ({})", user_name(integer_at(grant, key)));
    }
    if (!words.empty())
      text += hanging(pad_right(printable(key), kKeyWidth), words, screen.columns);
  }
  return text;
}

}  // namespace bindd
