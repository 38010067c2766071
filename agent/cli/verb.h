// What bindctl knows about a verb. To add one, write a file in verbs/, declare its function in
// verbs/verbs.h and list it in program.cc or bindctl_tools.cc:
//
//   struct GreetCommand : Command {
//     GreetCall call;
//     void declare(Flags& flags) override { flags.add(call); }
//     Result<int> run(const Invocation& invocation) override {
//       BINDD_ASSIGN(const Greeting answer, invocation.call(call));
//       return print_answer(answer, answer.words);
//     }
//   };
//   Verb greet_verb() {
//     return {.name = "greet", .summary = "say hello", .command = make_command<GreetCommand>};
//   }
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "agent/cli/flags.h"
#include "agent/cli/invocation.h"

namespace bindd::cli {

// One use of a verb. Its members hold the values of its flags.
struct Command {
  virtual ~Command() = default;
  virtual void declare(Flags& flags) = 0;
  // Returns the exit code. The caller reports an error, as text or as JSON.
  virtual Result<int> run(const Invocation& invocation) = 0;
};

template <typename T>
std::unique_ptr<Command> make_command() {
  return std::make_unique<T>();
}

enum class Operands {
  kNone,
  kWords,    // The operands may stand anywhere among the flags.
  kCommand,  // The first operand ends the flags.
};

struct Verb {
  std::string_view name;
  std::string_view summary;      // one line
  std::string_view usage;        // what follows "bindctl NAME"
  std::string_view description;  // lines of at most 80 columns
  Operands operands = Operands::kNone;
  std::string_view example;
  std::string_view adapter_flags;  // names between blanks, which the help lists apart
  std::string_view default_request = "one core";
  std::unique_ptr<Command> (*command)() = nullptr;
};

}  // namespace bindd::cli
