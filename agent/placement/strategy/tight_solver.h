// The cheapest way to take some of a list of offers: a knapsack over the tree.
//
// A domain's plan gives, for each number of units that its parent might want of it, the least cost
// and how that number is shared among its children. Plans are built from the leaves up, one child
// at a time, in O(offers x count) steps in all. Far fewer are usual: where the children are all of
// one level, the fewest that suffice is known from their sizes, which rules out the small ones and
// most ways of sharing.
#pragma once

#include <span>
#include <vector>

#include "agent/placement/strategy/tight_cost.h"
#include "agent/placement/view/catalog.h"

namespace bindd {

// `count` of `offers`, which ascend, or none if no home has that many. Among equal costs, the
// earliest.
std::vector<int> cheapest_offers(const Catalog& catalog, const Tariff& tariff,
                                 std::span<const int> offers, int count);

}  // namespace bindd
