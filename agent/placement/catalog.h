// Every available unit of a view, numbered in sorted order. A window, a subtree and a -bwithin
// domain are then each a range of those numbers.
#pragma once

#include <span>
#include <vector>

#include "agent/placement/view.h"

namespace bindd {

class Catalog {
 public:
  enum class Homes { kKept, kIgnored };

  // With a `within` letter, each unit's home is the one such domain that it lies in, and units with
  // none are left out. Homes are ignored where each unit will be a slot by itself.
  Catalog(const View& view, char within, Homes homes);

  const View& view() const { return view_; }
  int size() const { return static_cast<int>(offers_.size()); }
  const Offer& operator[](int offer) const { return offers_[offer]; }

  // The offers that a window of domains has whole.
  Range in_window(Range window) const;
  // The offers in a domain's subtree.
  Range below(int domain) const;
  // The offers that may share a slot with this one.
  Range home_of(int offer) const { return homes_.empty() ? Range{0, size()} : homes_[offer]; }
  bool share_a_home(int offer, int later) const { return later < home_of(offer).end; }

 private:
  void group_by(Level level);

  const View& view_;
  std::vector<Offer> offers_;
  std::vector<Range> homes_;  // by offer; empty without -bwithin
};

}  // namespace bindd
