// Resources that are promised for a time. A reservation only keeps other jobs off them.
#pragma once

#include <vector>

#include "agent/ledger/holding.h"

namespace bindd {

// A period follows the wall clock, since a reservation outlives the boot.
struct Period {
  Milliseconds from = 0;
  Milliseconds until = 0;

  bool overlaps(const Period& other) const { return from < other.until && other.from < until; }
  bool operator==(const Period&) const = default;
};

struct Reservation : Holding {
  Period period;
  std::vector<uid_t> users;

  bool has_begun(Moment now) const { return period.from <= now.wall; }
};

}  // namespace bindd
