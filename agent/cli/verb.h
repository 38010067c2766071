// What bindctl knows about a verb. To add one, write a file in verbs/, declare its function in
// verbs/verbs.h and list it in verb_table.cc or bindctl_tools.cc:
//
//   DEFINE_bool(loud, false, "say it twice");
//   Verb greet_verb() {
//     return {.name = "greet", .summary = "say hello", .flags = {{"job", "ID"}, {"loud"}},
//             .example = "bindctl greet -job 42", .main = greet};
//   }
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/model/request.h"

namespace bindd::cli {

// What the command line holds beside the gflags flags, which are in their FLAGS_ variables.
struct Invocation {
  PartialRequest request;
  std::vector<std::string> operands;
};

// A verb's use of a gflags flag.
struct Flag {
  std::string_view name;
  std::string_view value_name;  // empty for a switch, in brackets if it may be left out
  std::string_view help;        // if empty, the flag's own description
  bool required = false;
};

enum class Operands {
  kNone,
  kWords,    // anywhere among the flags
  kCommand,  // the first one ends the flags
};

struct Verb {
  std::string_view name;
  std::string_view summary;      // one line
  std::string_view usage;        // what follows "bindctl NAME"
  std::string_view description;  // lines of at most 80 columns
  std::vector<Flag> flags;       // beside the common ones
  bool takes_request = false;
  Operands operands = Operands::kNone;
  std::string_view example;
  // Gives the exit code. An error is reported by the caller, as text or as JSON.
  Result<int> (*main)(const Invocation&) = nullptr;
};

}  // namespace bindd::cli
