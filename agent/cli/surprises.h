// Warns of flags that do not do what a newcomer expects. The flags still take effect.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/api/messages.h"

namespace bindd::cli {

// A scheduler, which names itself with -source, gets no warning.
void warn_of_counts(const AcquireCall& call);
void warn_of_gpu_count(std::string_view gpus);
void warn_of_ignored_request(const Grant& grant);
// A container engine starts its containers outside the binding of the command that asks for them.
void warn_of_container_engine(std::span<const std::string> command, const AcquireCall& call);
// Fails if the job got another id than the one that its container is told to join.
Result<> check_container_joins(std::span<const std::string> command, const AcquireCall& call,
                               const Grant& grant);

}  // namespace bindd::cli
