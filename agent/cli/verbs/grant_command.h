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

}  // namespace bindd::cli
