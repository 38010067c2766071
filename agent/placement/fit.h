// What fits on a host, in a few numbers that a scheduler can compare with a request's need. A host
// that lacks any part of the need refuses the request. A host that meets the need grants the
// request, unless the request also has a filter, a device, GPUs, -cores, a -bstop, or several slots
// that must each lie in one domain.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "agent/placement/occupancy.h"

namespace bindd {

// The available units of one kind: on the whole host, or in the one domain that has the most.
struct FitMeasure {
  Unit unit;
  char within = 0;

  bool operator==(const FitMeasure&) const = default;
};
// "X", "C_in_S"
std::string to_string(FitMeasure measure);
// A measure for every unit, and then for threads, cores and L3 caches within each larger unit.
std::span<const FitMeasure> all_measures();

int count_available(const Occupancy& occupancy, FitMeasure measure);

// The numbers of power cores that could be granted in no more L3 caches and sockets than on the
// idle host. The set can have gaps: with 5 and 4 cores free in two caches of 8, it is 1-5 and 9.
CpuSet unsplit_sizes(const Occupancy& occupancy);

struct UnitSize {
  int cores = 0;
  int threads = 0;
};
// The most CPUs that one such unit grants, which is what a scheduler must count for the unit.
UnitSize largest_unit(const Occupancy& occupancy, Unit unit);

struct Need {
  struct Term {
    FitMeasure measure;
    int64_t least = 0;
  };

  std::vector<Term> terms;
  // False if any free cores will do, since a scheduler counts free cores by itself.
  bool has_shape = false;
};
Need need_of(const Request& request);

}  // namespace bindd
