// Describes this host for a scheduler's controller.
#pragma once

#include <optional>
#include <string>

#include "agent/cli/flags.h"
#include "agent/config/config.h"
#include "agent/config/node_description.h"

namespace bindd::cli {

std::string short_host_name();

// `source` describes another host, as -topology does.
Result<NodeDescription> describe_host(std::string nodes, const Config& config,
                                      const std::optional<Path>& source = std::nullopt);

}  // namespace bindd::cli
