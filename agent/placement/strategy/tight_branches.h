// What the sizes of a domain's children tell -bstrategy tight before any cost is reckoned.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "agent/placement/view/catalog.h"

namespace bindd {

// A domain, and the offers in it that a slot may take.
struct Branch {
  int domain;
  std::span<const int> offers;

  int size() const { return static_cast<int>(offers.size()); }
};

// The children of a domain that have some of its offers. A unit or a core has no branches.
std::vector<Branch> branches_of(const Catalog& catalog, const Branch& trunk);

// The most units that a child's siblings can add to the child's own, in a cheapest choice of
// `counts` units. Under a layered domain that choice has the fewest children, so the bound is low.
class Support {
 public:
  Support(std::span<const Branch> children, Range counts, bool layered);

  int beside(const Branch& child) const { return total_ - std::max(child.size(), smallest_); }

 private:
  int total_ = 0;     // the units of the children that may be taken together
  int smallest_ = 0;  // the size of the smallest of those children, which another would replace
};

// Where children differ only in size, the choice is a subset sum. This keeps the fewest children
// that have `count` units, preferring fewer units and then earlier children. It returns false, and
// changes nothing, if the sums do not fit in a word.
bool keep_best_by_size(std::vector<Branch>& children, int count);

}  // namespace bindd
