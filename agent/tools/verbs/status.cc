#include <sys/ioctl.h>

#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/destination.h"
#include "agent/tools/status/views.h"

DEFINE_bool(watch, false, "show it again after every change");

namespace bindd::cli {
namespace {

bool is_capable_terminal() { return isatty(STDOUT_FILENO) == 1 && environment("TERM") != "dumb"; }

winsize terminal_size() {
  winsize size{};
  return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 ? size : winsize{};
}

Screen present_screen() {
  constexpr int kNarrowest = 40;
  Screen screen{.colour = is_capable_terminal() && environment("NO_COLOR").empty(),
                .short_of_lines = FLAGS_watch && is_capable_terminal()};
  if (const int columns = terminal_size().ws_col; columns > 0) {
    screen.columns = std::max(columns, kNarrowest);
  }
  return screen;
}

// Draws over the last frame, which flickers less than clearing it, and never scrolls.
std::string as_frame(std::string_view text) {
  std::vector<std::string_view> lines = split(text, '\n');
  lines.pop_back();
  const size_t rows = terminal_size().ws_row;
  const size_t shown = rows > 2 && lines.size() >= rows ? rows - 2 : lines.size();
  std::string frame = "\x1b[H";
  for (size_t i = 0; i < shown; ++i) frame += fmt::format("\x1b[2K{}\n", lines[i]);
  if (shown < lines.size()) frame += fmt::format("\x1b[2K({} more lines)\n", lines.size() - shown);
  return frame + "\x1b[J";
}

class Viewer {
 public:
  Result<int> show(const json::object& status) {
    if (FLAGS_json) return print_json(status);
    if (given("job")) return show_text(grant_text(status, present_screen()));
    BINDD_TRY(refresh_topology(status));
    marks_.update(status);
    if (given("svg")) return write_to(FLAGS_svg, status_svg(topology_, status, marks_));
    return show_text(status_text(topology_, status, marks_, present_screen()));
  }

 private:
  // The tree changes only when a CPU is seen for the first time, or the site reclassifies cores.
  Result<> refresh_topology(const json::object& status) {
    if (to_lower(text_at(status, "topology")) != to_lower(text_at(topology_, "topology"))) {
      BINDD_ASSIGN(topology_, call_agent("Topology", {}));
    }
    return Done{};
  }

  static Result<int> show_text(const std::string& text) {
    if (!FLAGS_watch) return print(text);
    return print(is_capable_terminal() ? as_frame(text) : text + '\n');
  }

  json::object topology_;
  Marks marks_;
};

// Ends with an error once the agent is gone for longer than the deadline, or the job is.
Result<int> watch(const json::object& parameters) {
  Viewer viewer;
  BINDD_ASSIGN(Agent agent, Agent::connect());
  while (true) {
    Result<json::object> status = agent.call("Status", parameters, /*more=*/true);
    if (!status) return status.error();
    agent.client().set_timeout(std::nullopt);
    for (; status; status = agent.client().receive()) BINDD_TRY(viewer.show(*status));
    if (status.error().kind != ErrorKind::kUnreachable) return status.error();
  }
}

Result<int> status(const Invocation& /*invocation*/) {
  if (given("svg") && (FLAGS_json || given("job"))) {
    return invalid(fmt::format("-svg draws the whole host, and cannot go with {}",
                               FLAGS_json ? "-json" : "-job"));
  }
  if (given("svg") && FLAGS_watch && is_standard_output(FLAGS_svg)) {
    return invalid("-watch with -svg needs a file to keep up to date: -svg FILE");
  }
  BINDD_ASSIGN(const json::object parameters, job_parameters({"slot"}));
  if (FLAGS_watch) return watch(parameters);
  BINDD_ASSIGN(const json::object answer, call_agent("Status", parameters));
  return Viewer().show(answer);
}

}  // namespace

Verb status_verb() {
  return {
      .name = "status",
      .summary = "show the map of the host, and its jobs",
      .usage = "[-job ID] [-watch] [-svg [FILE]]",
      .description =
          "Draws the host with a character for each thread and a word for each core. A\n"
          "job's threads carry its letter. Then come the jobs, the waiters, the\n"
          "reservations and the largest request that fits. NO_COLOR turns colour off.",
      .flags = {{"job", "ID", "show this binding alone"},
                {"source", "NAME"},
                {"creator", "USER"},
                {"slot", "K"},
                {"watch"},
                {"svg", "[FILE]", "draw a picture, into FILE or on standard output"}},
      .example = "bindctl status",
      .main = status,
  };
}

}  // namespace bindd::cli
