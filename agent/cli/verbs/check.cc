#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

namespace bindd::cli {
namespace {

struct CheckCommand : Command {
  PartialRequest request;

  void declare(Flags& flags) override { flags.add(kRequestFields, request); }
  Result<int> run(const Invocation& invocation) override {
    for (const std::string& pairs : invocation.operands) BINDD_TRY(request.set("binding", pairs));
    BINDD_TRY(request.checked());
    const std::string word = request.to_string();
    return print_answer({{"binding", word}}, word + '\n');
  }
};

}  // namespace

Verb check_verb() {
  return {
      .name = "check",
      .summary = "check a request's syntax, with no agent",
      .usage = "[REQUEST] [PAIRS...]",
      .description =
          "Prints a request in its clean one-word form, or says what is wrong with it. It\n"
          "knows no host, so a request that passes may still not fit.",
      .operands = Operands::kWords,
      .example = "bindctl check -binding 'bunit=l3; bamount=2'",
      .command = make_command<CheckCommand>,
  };
}

}  // namespace bindd::cli
