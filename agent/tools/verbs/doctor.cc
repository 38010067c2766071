#include <array>
#include <climits>

#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/doctor/checks.h"
#include "agent/tools/name_list.h"

DEFINE_string(skip, "", "checks to leave out, such as binding,rivals");
DEFINE_string(host, "", "this host's name in the scheduler (its short host name)");
DEFINE_string(slurm_conf, "", "Slurm's file; else $SLURM_CONF, else the usual places");
DEFINE_string(pbs_conf, "", "PBS's file; else $PBS_CONF_FILE, else /etc/pbs.conf");
DEFINE_string(qconf, "", "Grid Engine's qconf; else the one in $PATH");

namespace bindd::cli {
namespace {

struct Check {
  std::string_view name;
  void (*run)(Patient&, Report&);
};

// In this order: later ones use what earlier ones learnt.
constexpr std::array kChecks = {
    Check{"config", check_config},
    Check{"socket", check_socket},
    Check{"cgroup", check_cgroup},
    Check{"binding", check_binding},
    Check{"delegation", check_delegation},
    Check{"slurm", check_slurm},
    Check{"pbs", check_pbs},
    Check{"gridengine", check_gridengine},
    Check{"count", check_count},
    Check{"rivals", check_rivals},
};

constexpr size_t kStatusWidth = 9;
constexpr size_t kCheckWidth = 12;

std::string short_host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return std::string(split(name.data(), '.').front());
}

std::string padded(std::string_view text, size_t width) {
  std::string column(text);
  column.resize(width, ' ');
  return column;
}

// Details hold text from the site's files, so they are made printable here.
Result<int> show(const std::vector<Diagnosis>& diagnoses) {
  std::string text;
  json::array checks;
  int faults = 0;
  for (const Diagnosis& diagnosis : diagnoses) {
    const bool is_fault = diagnosis.status == "fault";
    const std::string detail = printable(diagnosis.detail);
    json::object check{
        {"check", diagnosis.check}, {"status", diagnosis.status}, {"detail", detail}};
    text += fmt::format("{}{}{}\n", padded(is_fault ? "FAULT" : diagnosis.status, kStatusWidth),
                        padded(diagnosis.check, kCheckWidth), detail);
    if (is_fault) {
      ++faults;
      check["fix"] = printable(diagnosis.fix);
      text += fmt::format("{}fix: {}\n", padded("", kStatusWidth + kCheckWidth),
                          printable(diagnosis.fix));
    }
    checks.push_back(std::move(check));
  }
  BINDD_TRY(print_answer({{"faults", faults}, {"checks", std::move(checks)}}, text));
  return faults == 0 ? 0 : 1;
}

Result<int> doctor(const Invocation& /*invocation*/) {
  std::vector<std::string_view> names;
  names.reserve(kChecks.size());
  for (const Check& check : kChecks) names.push_back(check.name);
  BINDD_ASSIGN(const std::set<std::string_view> skipped,
               parse_names(FLAGS_skip, names).context("-skip"));

  Patient patient{.host = FLAGS_host.empty() ? short_host_name() : std::string(trim(FLAGS_host)),
                  .slurm_conf = FLAGS_slurm_conf,
                  .pbs_conf = FLAGS_pbs_conf,
                  .qconf = FLAGS_qconf};
  std::vector<Diagnosis> diagnoses;
  for (const Check& check : kChecks) {
    if (skipped.contains(check.name)) continue;
    Report report(check.name);
    check.run(patient, report);
    diagnoses.insert(diagnoses.end(), report.diagnoses().begin(), report.diagnoses().end());
  }
  return show(diagnoses);
}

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
      .flags = {{"skip", "CHECKS"},
                {"config", "FILE", "the file; else $BINDD_CONFIG, else the system's"},
                {"host", "NAME"},
                {"slurm_conf", "FILE"},
                {"pbs_conf", "FILE"},
                {"qconf", "PROGRAM"}},
      .example = "bindctl doctor",
      .main = doctor,
  };
}

}  // namespace bindd::cli
