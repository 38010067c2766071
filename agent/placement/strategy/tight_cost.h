// What -bstrategy tight minimises, as a sum over the domains that a slot touches.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "agent/placement/view/view.h"

namespace bindd {

// A number for each level of the host, with the outermost level in the highest bits. So one
// addition or comparison handles every level.
using Tally = __uint128_t;

// Costs are compared member by member, in this order.
struct Cost {
  Tally touched = 0;      // the domains that the slot touches
  Tally fresh = 0;        // the touched domains that the job's earlier slots do not touch
  Tally slots_unfit = 0;  // how many of the job's remaining slots would not fit in each domain
  Tally units_left = 0;   // the available units that stay behind in each domain

  // This cost is above every real cost.
  static constexpr Cost impossible() { return {~Tally{0}}; }
  bool possible() const { return touched != impossible().touched; }

  auto operator<=>(const Cost&) const = default;
  Cost operator+(const Cost& other) const {
    return {touched + other.touched, fresh + other.fresh, slots_unfit + other.slots_unfit,
            units_left + other.units_left};
  }
  Cost operator*(unsigned times) const {
    return {touched * times, fresh * times, slots_unfit * times, units_left * times};
  }
};

class Tariff {
 public:
  explicit Tariff(const View& view) : view_(view) {
    constexpr int kBitsPerLevel = 24;
    for (int shift = 4 * kBitsPerLevel; const Level level : view.topology().nesting()) {
      ones_[level] = Tally{1} << shift;
      shift -= kBitsPerLevel;
    }
  }

  // For a job of several slots, call this before each slot.
  void begin_slot(int count, int slots_left) {
    count_ = count;
    slots_left_ = slots_left;
    job_touches_.resize(view_.domains().size());
  }
  void note_taken(const Offer& offer) {
    job_touches_.resize(view_.domains().size());
    for (int index = offer.domain; !job_touches_[index]; index -= view_.domains()[index].up) {
      job_touches_[index] = true;
    }
  }

  bool is_for_one_slot() const { return slots_left_ == 0; }

  // The cost of one domain itself, if the slot takes `taken` of its `available` units.
  Cost of_domain(int index, int available, int taken) const {
    const Tally one = ones(view_.domains()[index]);
    Cost cost{.touched = one, .units_left = one * static_cast<unsigned>(available - taken)};
    if (is_for_one_slot()) return cost;
    cost.fresh = job_touches_[index] ? 0 : one;
    cost.slots_unfit = one * static_cast<unsigned>(std::max(slots_left_ - available / count_, 0));
    return cost;
  }

  // The cost of the domains inside a unit. It differs between two L3 caches of different sizes.
  Cost of_contents(int index) const {
    Cost cost;
    for (int inner = index + 1; inner < index + view_.domains()[index].size; ++inner) {
      if (view_.grantable().any(view_.domains()[inner])) cost = cost + of_domain(inner, 0, 0);
    }
    return cost;
  }

 private:
  Tally ones(const Domain& domain) const {
    Tally sum = 0;
    for (unsigned levels = domain.levels; levels != 0; levels &= levels - 1)
      sum += ones_[std::countr_zero(levels)];
    return sum;
  }

  const View& view_;
  std::array<Tally, kLevelCount> ones_{};
  int count_ = 0;
  int slots_left_ = 0;  // 0 for a job of one slot
  std::vector<bool> job_touches_;
};

}  // namespace bindd
