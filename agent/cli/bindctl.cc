// bindctl. A job's start waits for this program, so it is small and statically linked, and hands
// whatever needs a shared library over to bindctl-tools.
#include <unistd.h>

#include "agent/cli/flags.h"
#include "agent/cli/program.h"
#include "agent/client/installation.h"
#include "build_config.h"

namespace bindd::cli {
namespace {

char** command_line = nullptr;

Error hand_over_to_tools() {
  const Result<std::string> tools = find_program("bindctl-tools", BINDD_LIBEXECDIR);
  if (!tools) return tools.error();
  execv(tools->c_str(), command_line);
  return errno_error(ErrorKind::kNotFound, *tools);
}

}  // namespace

// Verbs read their flags before they act, so bindctl-tools can start the verb afresh.
Result<int64_t> look_up_user(const std::string& /*name*/) { return hand_over_to_tools(); }

}  // namespace bindd::cli

int main(int argc, char** argv) {
  using namespace bindd::cli;
  command_line = argv;
  return run_program({argv, argv + argc}, lean_verbs(), hand_over_to_tools);
}
