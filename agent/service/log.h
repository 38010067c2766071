// Where the service writes its lines.
#pragma once

#include <functional>
#include <string>

namespace bindd {

enum class Severity { kInfo, kWarning };
using Log = std::function<void(Severity, const std::string&)>;

}  // namespace bindd
