// The cheapest way to take some of a list of offers: a knapsack over the tree.
//
// A domain's plan gives the least cost for each number of units that its parent might want, and how
// that number is shared among the domain's children. Plans are built from the leaves up, one child
// at a time, in O(offers x count) steps. Far fewer steps are usual. Where the children are all of
// one level, their sizes tell how few of them suffice, which rules out most ways of sharing.
#pragma once

#include <span>
#include <vector>

#include "agent/placement/strategy/tight_cost.h"
#include "agent/placement/view/catalog.h"

namespace bindd {

// The cheapest `count` of `offers`, which must ascend. The earliest choice wins a tie. The result
// is empty if no home has that many offers.
std::vector<int> cheapest_offers(const Catalog& catalog, const Tariff& tariff,
                                 std::span<const int> offers, int count);

}  // namespace bindd
