// A record of Grid Engine's accounting, which is written with colons or as JSON.
#pragma once

#include <string_view>

#include "agent/tools/simulate/trace/trace_builder.h"

namespace bindd {

struct GridEngineRecord {
  std::string_view job;
  std::string_view task;
  std::string_view submitted;
  std::string_view started;
  std::string_view ended;
  std::string_view slots;
  std::string_view parallel_task;

  void add_to(TraceBuilder& trace, int64_t line) const;
};

}  // namespace bindd
