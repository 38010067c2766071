// A verb whose flags are one call, and which prints the grant that answers it.
#pragma once

#include "agent/cli/output.h"
#include "agent/cli/verb.h"

namespace bindd::cli {

template <typename Call>
struct GrantCommand : Command {
  Call call;

  void declare(Flags& flags) override { flags.add(call); }
  Result<int> run(const Invocation& invocation) override {
    BINDD_ASSIGN(const Grant grant, invocation.call(call));
    return print_grant(grant);
  }
};

// -timeout is easily taken for -deadline.
inline Result<> check_timeout(const AcquireCall& call) {
  if (!call.timeout || call.wait) return Done{};
  return invalid(
      "-timeout limits -wait, which is missing; -deadline limits the wait for the agent");
}

}  // namespace bindd::cli
