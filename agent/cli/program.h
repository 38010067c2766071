// What bindctl and bindctl-tools share: from a command line to an exit code.
#pragma once

#include <span>
#include <vector>

#include "agent/cli/verb.h"

namespace bindd::cli {

// The verbs that a job's start or end waits for. They need no shared library.
std::vector<Verb> lean_verbs();

// `hand_over`, if given, is called when `verbs` is not enough: for the list of all verbs, and for
// a verb that it lacks. It returns only if it fails.
int run_program(std::span<char*> argv, std::span<const Verb> verbs, Error (*hand_over)() = nullptr);

}  // namespace bindd::cli
