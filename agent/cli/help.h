// The help, made from the verbs' tables. Bash completion reads it too.
#pragma once

#include <span>
#include <string>

#include "agent/cli/verb.h"

namespace bindd::cli {

std::string program_help(std::span<const Verb> verbs);
std::string verb_help(const Verb& verb);

}  // namespace bindd::cli
