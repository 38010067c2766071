// Makes the attempts that -bprefer and -bsoft allow a request, the strictest first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "agent/placement/attempt.h"
#include "agent/placement/devices/locality.h"

namespace bindd {

// The first device of -bnear that the host lacks, or null.
const std::string* unknown_device(const Topology& topology, const Request& request);
// Whether the host lacks a device of -bnear, or the memory of -bmem hbm.
inline bool lacks_hardware(const Topology& topology, const Request& request) {
  return (!request.near.empty() && unknown_device(topology, request) != nullptr) ||
         (request.memory == MemoryMode::kHbm && !has_hbm(topology));
}

// The CPUs that -bprefer tries first, if it was given.
std::optional<CpuSet> preferred_cpus(const View& view);

// Terms that require every part of the request. The request's devices must exist.
Terms strict_terms(const Topology& topology, const Request& request);

inline bool is_complete(const View& view, const std::vector<CpuSet>& slots) {
  return std::ssize(slots) == set_count(view.request());
}

// Whether the whole request fits under these terms, wherever it would go.
bool fits(const View& view, Terms terms);

// Fills in the decision's `slots` and `relaxed`. Returns false if the request does not fit.
bool search(const View& view, Terms terms, Decision& decision);

}  // namespace bindd
