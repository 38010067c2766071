// The functions that describe each verb.
#pragma once

#include "agent/cli/verb.h"

namespace bindd::cli {

// These verbs are in bindctl itself.
Verb run_verb();
Verb rank_verb();
Verb acquire_verb();
Verb attach_verb();
Verb unit_verb();
Verb env_verb();
Verb resize_verb();
Verb release_verb();
Verb suspend_verb();
Verb resume_verb();
Verb reconcile_verb();
Verb hook_verb();
Verb reserve_verb();
Verb check_verb();
Verb config_verb();

// These verbs are only in bindctl-tools.
Verb status_verb();
Verb history_verb();
Verb place_verb();
Verb topology_verb();
Verb describe_verb();
Verb fit_verb();
Verb needs_verb();
Verb stats_verb();
Verb simulate_verb();
Verb audit_verb();
Verb doctor_verb();

}  // namespace bindd::cli
