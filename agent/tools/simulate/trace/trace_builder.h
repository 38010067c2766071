// Collects the jobs that a format finds, and counts the rest.
#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_set>

#include "agent/tools/simulate/trace/row.h"
#include "agent/tools/simulate/trace/trace.h"

namespace bindd {

class TraceBuilder {
 public:
  void add(Row row, int64_t line);
  // For a scheduler's records, whose exports may overlap.
  void add_once(Row row, int64_t line);
  void skip(const Unusable& why, int64_t line) { trace_.skipped.add(why.reason, line, why.detail); }
  // Skips the jobs of these lines, which ascend, after all.
  void retract(const Unusable& why, std::span<const int64_t> lines);
  void ignore_key(std::string_view key, int64_t line);

  Trace finish() &&;

 private:
  Trace trace_;
  std::map<std::string, int> request_numbers_;
  std::unordered_set<size_t> seen_;
};

}  // namespace bindd
