// Warns of flags that do not do what a newcomer expects. The flags still take effect.
#pragma once

#include <string_view>

#include "agent/api/messages.h"

namespace bindd::cli {

// A scheduler, which names itself with -source, gets no warning.
void warn_of_counts(const AcquireCall& call);
void warn_of_gpu_count(std::string_view gpus);
void warn_of_ignored_request(const Grant& grant);

}  // namespace bindd::cli
