// org.varlink.service, by which any Varlink client learns the agent's interface.
#pragma once

#include "agent/api/varlink.h"

namespace bindd {

// Answers a call that is not for io.bindd.Agent.
Reply introspect(const MethodCall& call);

}  // namespace bindd
