// What the sizes of a domain's children tell -bstrategy tight before any cost is reckoned.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "agent/placement/view/catalog.h"

namespace bindd {

// A domain, and those of its offers that a slot may take.
struct Branch {
  int domain;
  std::span<const int> offers;

  int size() const { return static_cast<int>(offers.size()); }
};

// The children of a domain that have some of its offers. None for a unit or a core.
std::vector<Branch> branches_of(const Catalog& catalog, const Branch& trunk);

// The most units that a child's siblings can add to its own in a cheapest choice of `counts` units.
// Under a layered domain that choice has as few children as can be, which leaves little leeway.
class Support {
 public:
  Support(std::span<const Branch> children, Range counts, bool layered);

  int beside(const Branch& child) const { return total_ - std::max(child.size(), smallest_); }

 private:
  int total_ = 0;     // of the children that may be taken together
  int smallest_ = 0;  // the one of those that another would replace
};

// For children that differ only in size, the choice is a subset sum: the fewest that have `count`
// units, then the fewest units, then the earliest. Keeps just those, unless the sums exceed a word.
bool keep_best_by_size(std::vector<Branch>& children, int count);

}  // namespace bindd
