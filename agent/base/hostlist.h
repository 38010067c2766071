// Slurm's short form for a list of names.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"

namespace bindd {

// "gpu1,node[01-03]" is gpu1, node01, node02 and node03.
Result<std::vector<std::string>> expand_hostlist(std::string_view list);

}  // namespace bindd
