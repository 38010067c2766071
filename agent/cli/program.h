// The code that bindctl and bindctl-tools share, which takes a command line to an exit code.
#pragma once

#include <span>
#include <vector>

#include "agent/cli/verb.h"

namespace bindd::cli {

// The verbs that a job's start or end waits for. They need no shared library.
std::vector<Verb> lean_verbs();

// `hand_over`, if given, is called to list all verbs, or to run a verb that `verbs` lacks. It
// returns only if it fails.
int run_program(std::span<char*> argv, std::span<const Verb> verbs, Error (*hand_over)() = nullptr);

}  // namespace bindd::cli
