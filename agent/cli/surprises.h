// Flags that do something else than a newcomer expects. Each still does it, after a warning.
#pragma once

#include <string_view>

#include "agent/api/messages.h"

namespace bindd::cli {

// A scheduler, which names itself with -source, is taken at its word.
void warn_of_counts(const AcquireCall& call);
void warn_of_gpu_count(std::string_view gpus);
void warn_of_ignored_request(const Grant& grant);

}  // namespace bindd::cli
