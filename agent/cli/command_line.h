// Splits a command line into the verb, its flags and its operands. The usual parsers would exit on
// an error, reorder the words, or read the flags of the command that `run` starts.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/cli/verb.h"

namespace bindd::cli {

using Words = std::span<const std::string_view>;

// The index of the first word that is neither a flag nor the value of a flag of one of `verbs`.
std::optional<size_t> find_verb(Words words, std::span<const Verb> verbs);

// Sets the flags in `words`, which lack the verb, and returns the operands. Parsing continues after
// an error, so that -json and -help take effect wherever they stand.
Result<std::vector<std::string>> parse_arguments(const Verb& verb, const Flags& flags, Words words);

}  // namespace bindd::cli
