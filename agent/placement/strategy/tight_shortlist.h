// Where the next slot of a job can lie under -bstrategy tight, so that the solver need not see the
// whole host for each slot.
//
// Under a layered domain, one child that holds the slot is cheaper than two children. So it is
// enough to solve the children with the least `touched`, and among them the least `fresh`. Those
// two numbers change only in a child that took a slot, so they are cached for the other children.
#pragma once

#include <functional>
#include <vector>

#include "agent/placement/strategy/picker.h"
#include "agent/placement/strategy/tight_cost.h"

namespace bindd {

class Shortlist {
 public:
  // Returns the offers of the cheapest slot in a range, or no offers if no slot fits.
  using Solve = std::function<std::vector<int>(Range)>;

  // Each slot has `count` units.
  Shortlist(const Catalog& catalog, Stock& stock, const Tariff& tariff, int count, Solve solve);

  // The parts of the window, in order, that contain all of the window's cheapest choices.
  std::vector<Range> parts(Range window, int slots_left);
  void note_taken(int offer);

 private:
  // What is known of one domain.
  struct Rating {
    Range offers{-1, -1};  // the offers that this rating was made for
    int available = 0;
    Cost cost;  // the cost of the domain's cheapest slot; only `touched` and `fresh` count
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
  std::vector<int> first_offer_;  // for each domain, the first offer in it or after it
  std::vector<Rating> ratings_;
};

}  // namespace bindd
