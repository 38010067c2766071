// Flags that do something else than a newcomer expects. Each still does it, after a warning.
#pragma once

#include <string_view>

#include "agent/api/messages.h"

namespace bindd::cli {

// A scheduler, which names itself with -source, is taken at its word.
void warn_of_counts(const AcquireCall& call);
void warn_of_gpu_count(std::string_view gpus);
void warn_of_ignored_request(const Grant& grant);
// `visible` is what the caller's own variable named, such as "gpu:6,gpu:7".
void warn_of_unseen_gpus(const Grant& grant, std::string_view visible);
// For ranks that each select the device with their own number.
void warn_of_too_few_gpus(const Grant& grant, int ranks);

}  // namespace bindd::cli
