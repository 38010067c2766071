// A strategy: chooses the units of one slot after another from a catalog.
//
// To add a strategy, derive from Picker, and follow "Adding a strategy" in docs/architecture.md.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "agent/placement/view/catalog.h"

namespace bindd {

// The offers of a catalog that one picker may still use.
class Stock {
 public:
  // With a `zone`, the stock has only the offers that grant nothing outside the zone.
  Stock(const Catalog& catalog, const CpuSet* zone);

  // The first offer in stock from `offer` on, or the catalog's size if there is no such offer.
  int next(int offer) {
    while (skip_[offer] != 0) {
      skip_[offer] += skip_[offer + skip_[offer]];
      offer += skip_[offer];
    }
    return offer;
  }
  void remove(int offer) {
    skip_[offer] = std::max(skip_[offer], 1);
    is_whole_ = false;
  }
  // The first `count` offers in stock within `range`, or as many as there are.
  std::vector<int> first(Range range, int count);
  // The first `count` offers in stock that share a home. The result is empty if no home has enough.
  std::vector<int> first_fit(Range range, int count);

 private:
  const Catalog& catalog_;
  std::vector<int> skip_;  // a disjoint-set forest: a removed offer points towards its successor
  bool is_whole_ = true;
};

class Picker {
 public:
  virtual ~Picker() = default;

  // Takes `count` of the offers in `window` for the next slot, or returns no offers. `slots_left`
  // includes that slot. A window never begins before the window of the previous call.
  virtual std::vector<int> pick(Range window, int count, int slots_left) = 0;
  // Records that the job took an offer. pick() calls this, and so does a caller with other pickers.
  virtual void take(int offer) = 0;
};

std::unique_ptr<Picker> make_pack_picker(const Catalog& catalog, const CpuSet* zone);
// `slots` is the number of calls to pick(), summed over all the pickers of the job.
std::unique_ptr<Picker> make_tight_picker(const Catalog& catalog, const CpuSet* zone, int slots);
std::unique_ptr<Picker> make_spread_picker(const Catalog& catalog, const CpuSet* zone, int slots);

}  // namespace bindd
