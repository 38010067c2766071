#include "agent/base/file.h"
#include "agent/base/line_reader.h"
#include "agent/base/text.h"
#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

DEFINE_string(grace, "", "spare bindings younger than this (60)");
DEFINE_string(jobs_from, "", "read ids from this file, one a line; - is standard input");

namespace bindd::cli {
namespace {

// A list that is misread would release live jobs, so one bad line fails it all.
Result<> read_ids(const std::string& path, json::array& ids) {
  const UniqueFd file(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error(ErrorKind::kNotFound, path);
  for (LineReader lines(file.get()); !lines.at_end();) {
    BINDD_ASSIGN(const std::string line, lines.next().context(path));
    const std::string_view id = trim(line);
    if (id.empty()) continue;
    BINDD_TRY(check_job_id(id).context(fmt::format("{}: line {}", path, lines.number())));
    ids.emplace_back(id);
  }
  return Done{};
}

Result<int> reconcile(const Invocation& invocation) {
  if (invocation.operands.empty() && !given("jobs_from")) {
    return invalid("reconcile needs the live jobs; if there are none, give -jobs_from /dev/null");
  }
  json::array ids;
  for (const std::string& id : invocation.operands) {
    BINDD_TRY(check_job_id(id));
    ids.emplace_back(id);
  }
  if (given("jobs_from")) BINDD_TRY(read_ids(FLAGS_jobs_from, ids).context("-jobs_from"));
  json::object parameters{{"jobs", std::move(ids)}};
  BINDD_TRY(copy_flags({"source"}, parameters));
  BINDD_TRY(copy_duration_flags({"grace"}, parameters));
  BINDD_ASSIGN(const json::object answer, call_agent("Reconcile", std::move(parameters)));

  std::string text;
  for (const std::string_view fate : {"released", "spared", "unknown"}) {
    for (const json::value& id : array_at(answer, fate)) {
      text += fmt::format("{} {}\n", fate, printable(id.as_string()));
    }
  }
  return print_answer(answer, text);
}

}  // namespace

Verb reconcile_verb() {
  return {
      .name = "reconcile",
      .summary = "release the bindings of jobs that a scheduler no longer has",
      .usage = "-source NAME [-grace SECONDS] [-jobs_from FILE] [ID...]",
      .description =
          "Takes the ids of a scheduler's live jobs, and releases its other bindings. Live\n"
          "jobs that the agent does not know are reported, and show in 'status'.",
      .flags = {{.name = "source", .value_name = "NAME", .required = true},
                {"grace", "SECONDS"},
                {"jobs_from", "FILE"}},
      .operands = Operands::kWords,
      .example = "squeue -hw node1 -o %A >ids && bindctl reconcile -source slurm -jobs_from ids",
      .main = reconcile,
  };
}

}  // namespace bindd::cli
