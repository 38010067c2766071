// What bindctl and bindctl-tools share: from a command line to an exit code.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/cli/verb.h"

namespace bindd::cli {

// The verbs that a job's start or end waits for. They need no shared library.
std::vector<Verb> lean_verbs();

// `hand_over`, if given, is called when `verbs` is not enough: for the list of all verbs, and for
// a verb that it lacks. It returns only if it fails.
int run_program(std::span<char*> argv, std::span<const Verb> verbs, Error (*hand_over)() = nullptr);

// The path of one of the project's programs: beside this one in a build tree, else in `directory`
// (where it is installed), which moves along if the whole installation was moved.
Result<std::string> find_program(std::string_view name, std::string_view directory);

}  // namespace bindd::cli
