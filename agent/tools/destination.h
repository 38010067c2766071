// Output that goes to a file or to standard output, as a flag chooses.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"

namespace bindd::cli {

inline bool is_standard_output(const std::string& path) { return path.empty() || path == "-"; }

// A file is replaced in one step, so that a reader sees all of the old or all of the new. As with
// print(), the value is the exit code 0.
Result<int> write_to(const std::string& path, std::string_view content);

}  // namespace bindd::cli
