#include <array>

#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/describe_host.h"
#include "agent/tools/doctor/checks.h"

namespace bindd::cli {
namespace {

// In this order: later ones use what earlier ones learnt.
enum class Check : size_t {};  // an index into both lists
constexpr auto names_of(Check) {
  return std::to_array<std::string_view>({"config", "socket", "cgroup", "binding", "delegation",
                                          "slurm", "pbs", "gridengine", "count", "rivals"});
}
constexpr auto kChecks = std::to_array<void (*)(CheckContext&, Report&)>(
    {check_config, check_socket, check_cgroup, check_binding, check_delegation, check_slurm,
     check_pbs, check_gridengine, check_count, check_rivals});
static_assert(kChecks.size() == names_of(Check{}).size());

struct DoctorAnswer {
  int64_t faults = 0;
  std::vector<Diagnosis> checks;

  static void fields(auto& self, auto&& field) {
    field(always("faults"), self.faults);
    field(always("checks"), self.checks);
  }
};

std::string report_line(std::string_view status, std::string_view check, std::string_view text) {
  return fmt::format("{:9}{:12}{}\n", status, check, text);
}

// In the manner of a diff.
std::string edit_text(const Edit& edit) {
  std::string text =
      report_line("", "",
                  edit.line > 0 ? fmt::format("{}, line {}:", printable(edit.file), edit.line)
                                : fmt::format("{}, at the end:", printable(edit.file)));
  for (auto [sign, lines] : {std::pair('-', edit.old_text), std::pair('+', edit.new_text)}) {
    if (lines.empty()) continue;
    std::erase(lines, '\r');
    std::ranges::replace(lines, '\t', ' ');
    for (const std::string_view line : split(lines, '\n')) {
      text += report_line("", "", fmt::format("{} {}", sign, printable(line)));
    }
  }
  return text;
}

std::string diagnosis_text(const Diagnosis& diagnosis) {
  const bool is_fault = diagnosis.status == Health::kFault;
  std::string text = report_line(is_fault ? "FAULT" : to_string(diagnosis.status), diagnosis.check,
                                 diagnosis.detail);
  if (!diagnosis.fix.empty()) text += report_line("", "", "fix: " + diagnosis.fix);
  for (const Edit& edit : diagnosis.changes) text += edit_text(edit);
  return text;
}

struct DoctorCommand : Command {
  std::vector<Check> skipped;
  DoctorOptions options;

  void declare(Flags& flags) override {
    flags.add({"skip", "CHECKS", "checks to leave out, such as binding,rivals"}, skipped);
    flags.add(options);
  }

  Result<int> run(const Invocation& invocation) override {
    options.host = options.host.empty() ? short_host_name() : std::string(trim(options.host));
    CheckContext context{invocation, options};
    DoctorAnswer answer;
    std::string text;
    for (size_t index = 0; index < kChecks.size(); ++index) {
      if (std::ranges::count(skipped, Check{index}) > 0) continue;
      Report report(to_string(Check{index}));
      kChecks.at(index)(context, report);
      for (const Diagnosis& diagnosis : report.diagnoses()) {
        if (diagnosis.status == Health::kFault) ++answer.faults;
        answer.checks.push_back(diagnosis);
        text += diagnosis_text(diagnosis);
      }
    }
    BINDD_TRY(print_answer(answer, text));
    return answer.faults == 0 ? 0 : 1;
  }
};

}  // namespace

Verb doctor_verb() {
  return {
      .name = "doctor",
      .summary = "check this host's set-up, and say how to mend it",
      .usage = "[-skip CHECKS]",
      .description =
          "Checks config, socket, cgroup, binding, delegation, slurm, pbs, gridengine,\n"
          "count and rivals, prints the fix for each fault, and exits 1 if there is one.\n"
          "The test binding holds one thread for a moment; nothing else is changed.",
      .example = "bindctl doctor",
      .command = make_command<DoctorCommand>,
  };
}

}  // namespace bindd::cli
