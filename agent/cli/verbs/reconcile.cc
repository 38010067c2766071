#include "agent/base/file.h"
#include "agent/base/line_reader.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

// A list that is misread would release live jobs, so one bad line fails it all.
Result<> read_ids(const std::string& path, std::vector<std::string>& ids) {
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

struct ReconcileCommand : Command {
  ReconcileCall call;
  std::optional<Path> jobs_from;

  void declare(Flags& flags) override {
    flags.add(call, /*except=*/{"jobs"});
    flags.add({"jobs_from", "FILE", "read ids from this file, one a line; - is standard input"},
              jobs_from);
  }

  Result<int> run(const Invocation& invocation) override {
    if (invocation.operands.empty() && !jobs_from) {
      return invalid("reconcile needs the live jobs; if there are none, give -jobs_from /dev/null");
    }
    for (const std::string& id : invocation.operands) BINDD_TRY(check_job_id(id));
    call.jobs = invocation.operands;
    if (jobs_from) BINDD_TRY(read_ids(*jobs_from, call.jobs).context("-jobs_from"));
    BINDD_ASSIGN(const Reconciled answer, invocation.call(call));

    std::string text;
    Reconciled::fields(answer, [&](const Field& fate, const std::vector<std::string>& ids) {
      for (const std::string& id : ids) text += fmt::format("{} {}\n", fate.name, printable(id));
    });
    return print_answer(answer, text);
  }
};

}  // namespace

Verb reconcile_verb() {
  return {
      .name = "reconcile",
      .summary = "release the bindings of jobs that a scheduler no longer has",
      .usage = "-source NAME [-grace SECONDS] [-jobs_from FILE] [ID...]",
      .description =
          "Takes the ids of a scheduler's live jobs, and releases its other bindings. Live\n"
          "jobs that the agent does not know are reported, and show in 'status'.",
      .operands = Operands::kWords,
      .example = "squeue -hw node1 -o %A >ids && bindctl reconcile -source slurm -jobs_from ids",
      .command = make_command<ReconcileCommand>,
  };
}

}  // namespace bindd::cli
