// Where the next slot of a job can lie under -bstrategy tight, so that the solver need not see the
// whole host for each.
//
// Under a layered domain, any child that holds the slot is cheaper than two. So only the children
// that touch the fewest domains, and of those the fewest fresh ones, are worth solving. Those two
// numbers change only where a slot has gone, so they are kept for all others.
#pragma once

#include <functional>
#include <vector>

#include "agent/placement/strategy/picker.h"
#include "agent/placement/strategy/tight_cost.h"

namespace bindd {

class Shortlist {
 public:
  // Gives the cheapest slot in a range of offers, or none.
  using Solve = std::function<std::vector<int>(Range)>;

  // For slots of `count` units.
  Shortlist(const Catalog& catalog, Stock& stock, const Tariff& tariff, int count, Solve solve);

  // Parts of the window, in order, that have all of its cheapest choices.
  std::vector<Range> parts(Range window, int slots_left);
  void note_taken(int offer);

 private:
  // Of one domain.
  struct Rating {
    Range offers{-1, -1};  // those that it was made for
    int available = 0;
    Cost cost;  // of its cheapest slot; only `touched` and `fresh` count
  };

  Range offers_of(int domain, Range window) const;
  bool may_split(int domain, Range offers) const;
  const Rating& rate(int domain, Range window);
  Cost cost_inside(int domain, const std::vector<int>& chosen) const;

  const Catalog& catalog_;
  std::span<const Domain> domains_;
  Stock& stock_;
  const Tariff& tariff_;
  int count_;
  Solve solve_;
  std::vector<int> first_offer_;  // in each domain, or after it
  std::vector<Rating> ratings_;
};

}  // namespace bindd
