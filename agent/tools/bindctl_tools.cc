// bindctl-tools: every verb, including those that need hwloc or the name service. bindctl runs it.
#include <pwd.h>

#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/program.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

std::vector<Verb> all_verbs() {
  std::vector<Verb> verbs = lean_verbs();
  verbs.push_back(place_verb());
  verbs.push_back(topology_verb());
  verbs.push_back(status_verb());
  verbs.push_back(history_verb());
  verbs.push_back(fit_verb());
  verbs.push_back(needs_verb());
  verbs.push_back(stats_verb());
  verbs.push_back(audit_verb());
  verbs.push_back(doctor_verb());
  verbs.push_back(simulate_verb());
  return verbs;
}

}  // namespace

Result<int64_t> look_up_user(const std::string& name) {
  const passwd* user = getpwnam(name.c_str());
  if (user == nullptr) return invalid(fmt::format("there is no user {}", quote(name)));
  return int64_t{user->pw_uid};
}

}  // namespace bindd::cli

int main(int argc, char** argv) {
  return bindd::cli::run_program({argv, argv + argc}, bindd::cli::all_verbs());
}
