// Splits a command line into the verb, its flags and its operands. gflags holds and converts the
// flags' values, but its own parser would exit, reorder the words and read the command's flags.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "agent/cli/verb.h"

namespace bindd::cli {

using Words = std::span<const std::string_view>;

// The index of the first word that is neither a flag nor a flag's value.
std::optional<size_t> find_verb(Words words);

// Sets the flags in `words`, which lack the verb. It reads on after an error, so that -json and
// -help take effect wherever they stand.
Result<Invocation> parse_arguments(const Verb& verb, Words words);

// The verb's own flags, then the request's if it takes one, then the common ones.
std::vector<Flag> all_flags(const Verb& verb);
std::vector<Flag> request_flags();

}  // namespace bindd::cli
