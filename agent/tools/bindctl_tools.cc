// bindctl-tools: every verb, including those that need hwloc or the name service. bindctl runs it.
#include <pwd.h>

#include <new>

#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/program.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

std::vector<Verb> all_verbs() {
  std::vector<Verb> verbs = lean_verbs();
  verbs.insert(verbs.end(), {place_verb(), topology_verb(), status_verb(), history_verb(),
                             fit_verb(), needs_verb(), describe_verb(), stats_verb(), audit_verb(),
                             doctor_verb(), simulate_verb()});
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
  try {
    return bindd::cli::run_program({argv, argv + argc}, bindd::cli::all_verbs());
  } catch (const std::bad_alloc&) {
    // A history may have any number of jobs.
    return bindd::cli::report(bindd::invalid("the input needs more memory than ulimit -v allows"));
  }
}
