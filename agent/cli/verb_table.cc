#include "agent/cli/program.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {

std::vector<Verb> lean_verbs() {
  return {run_verb(),    rank_verb(),    acquire_verb(), attach_verb(), env_verb(),
          resize_verb(), release_verb(), suspend_verb(), resume_verb(), reconcile_verb(),
          hook_verb(),   reserve_verb(), check_verb(),   config_verb()};
}

}  // namespace bindd::cli
