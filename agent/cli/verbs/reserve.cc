#include <chrono>

#include "agent/base/text.h"
#include "agent/cli/verbs/grant_command.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

// The agent may be in another zone, and a call that is sent again must mean the same times.
Result<std::string> unambiguous_time(std::string_view text) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  BINDD_ASSIGN(const Milliseconds time, parse_time(text, now / std::chrono::milliseconds(1)));
  std::string iso = format_time(time);
  return iso.insert(iso.size() - 1, '.' + fmt::to_string(1000 + time % 1000).substr(1));
}

struct ReserveCommand : GrantCommand<ReserveCall> {
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(call.from, unambiguous_time(call.from).context("-from"));
    BINDD_ASSIGN(call.until, unambiguous_time(call.until).context("-until"));
    return GrantCommand::run(invocation);
  }
};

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
      .example = "bindctl reserve -job course -from +2h -until +4h -users 1001 -bunit socket",
      .command = make_command<ReserveCommand>,
  };
}

}  // namespace bindd::cli
