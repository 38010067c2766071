// The command and the use of jobs: asking for them, and their words.
#pragma once

#include <span>

#include "agent/base/layout.h"
#include "agent/cli/invocation.h"

namespace bindd {

// Where the agent does not tell, the jobs stay as they are.
void fetch_usage(const cli::Invocation& invocation, std::span<Grant> jobs);

// USE and COMMAND, for a table with a row for each job, unless no job has either. The commands are
// cut to what the other columns leave of `width`.
void add_usage_columns(Table& table, std::span<const Grant* const> jobs, int width);

}  // namespace bindd
