// A strategy: chooses the units of one slot after another from a catalog.
//
// To add one, derive from Picker, name it in request_fields.cc, and make it in attempt.cc.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "agent/placement/view/catalog.h"

namespace bindd {

// The offers of a catalog that one picker may still use.
class Stock {
 public:
  // With a `zone`, only the offers that grant nothing outside it.
  Stock(const Catalog& catalog, const CpuSet* zone);

  // The first offer in stock from this one on, or the catalog's size.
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
  // The first `count` that share a home, or none.
  std::vector<int> first_fit(Range range, int count);

 private:
  const Catalog& catalog_;
  std::vector<int> skip_;  // a disjoint-set forest: a removed offer points towards its successor
  bool is_whole_ = true;
};

class Picker {
 public:
  virtual ~Picker() = default;

  // Takes `count` of the offers in `window` for the next slot, or returns none. `slots_left` counts
  // this one. A window never begins before the one of the call before.
  virtual std::vector<int> pick(Range window, int count, int slots_left) = 0;
  // An offer has gone to this job; pick() tells itself, and is told of other pickers' choices.
  virtual void take(int offer) = 0;
};

std::unique_ptr<Picker> make_pack_picker(const Catalog& catalog, const CpuSet* zone);
// `slots` is how often pick() is to be called, on this picker and the job's others together.
std::unique_ptr<Picker> make_tight_picker(const Catalog& catalog, const CpuSet* zone, int slots);
std::unique_ptr<Picker> make_spread_picker(const Catalog& catalog, const CpuSet* zone, int slots);

}  // namespace bindd
