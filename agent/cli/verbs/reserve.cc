#include <chrono>

#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

DEFINE_string(from, "", "its start: now, +2h, or ISO 8601");
DEFINE_string(until, "", "its end, in the same forms");
DEFINE_string(users, "", "who may run jobs in it, with commas between them");

namespace bindd::cli {
namespace {

// The agent may be in another zone, and a call that is sent again must mean the same times.
Result<std::string> unambiguous_time(std::string_view text) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  BINDD_ASSIGN(const Milliseconds time, parse_time(text, now / std::chrono::milliseconds(1)));
  std::string iso = format_time(time);
  return iso.insert(iso.size() - 1, '.' + fmt::to_string(1000 + time % 1000).substr(1));
}

Result<json::array> user_numbers(std::string_view list) {
  json::array numbers;
  for (const std::string_view user : split(list, ',')) {
    if (trim(user).empty()) continue;
    BINDD_ASSIGN(const int64_t number, parse_user(user));
    numbers.emplace_back(number);
  }
  return numbers;
}

Result<int> reserve(const Invocation& invocation) {
  BINDD_ASSIGN(json::object parameters, request_parameters(invocation.request));
  BINDD_ASSIGN(parameters["from"], unambiguous_time(FLAGS_from).context("-from"));
  BINDD_ASSIGN(parameters["until"], unambiguous_time(FLAGS_until).context("-until"));
  if (given("users")) {
    BINDD_ASSIGN(parameters["users"], user_numbers(FLAGS_users).context("-users"));
  }
  BINDD_ASSIGN(const json::object grant, call_agent("Reserve", std::move(parameters)));
  return print_grant(grant);
}

}  // namespace

Verb reserve_verb() {
  return {
      .name = "reserve",
      .summary = "guarantee CPUs for a time to come",
      .usage = "-job ID -from TIME -until TIME [-users LIST] [REQUEST]",
      .description =
          "Sets CPUs aside, or refuses if it cannot guarantee them. Until it starts, they\n"
          "go only to jobs whose -walltime ends in time. Jobs use it with -parent ID, and\n"
          "'release' cancels it.",
      .flags = {{"job", "ID", "the reservation's id", /*required=*/true},
                {"source", "NAME"},
                {.name = "from", .value_name = "TIME", .required = true},
                {.name = "until", .value_name = "TIME", .required = true},
                {"users", "LIST"}},
      .takes_request = true,
      .example = "bindctl reserve -job course -from +2h -until +4h -users ada,1001 -bunit S",
      .main = reserve,
  };
}

}  // namespace bindd::cli
