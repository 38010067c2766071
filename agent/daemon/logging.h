// One line on standard error for each event, through glog and with no log files.
#pragma once

#include <string>

#include "agent/service/log.h"

namespace bindd {

void start_logging();
void log_line(Severity severity, const std::string& text);

}  // namespace bindd
