// Every available unit of a view, numbered in sorted order. A window, a subtree and a -bwithin
// domain are then each a range of those numbers.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "agent/placement/view/view.h"

namespace bindd {

class Catalog {
 public:
  enum class Homes { kKept, kIgnored };

  // With a `within` letter, a unit's *home* is the domain of that level that contains the unit.
  // Units without a home are left out. Homes are ignored where each unit will be a slot by itself.
  Catalog(const View& view, char within, Homes homes);

  const View& view() const { return view_; }
  int size() const { return size_; }
  Offer operator[](int offer) const { return unpack(entries_[offer]); }

  // The offers that lie wholly in a window of domains.
  Range in_window(Range window) const;
  // The offers in a domain's subtree.
  Range below(int domain) const;
  // The offers that may share a slot with `offer`.
  Range home_of(int offer) const { return homes_.empty() ? Range{0, size()} : homes_[offer]; }
  bool share_a_home(int offer, int later) const { return later < home_of(offer).end; }

 private:
  // A compact form of an offer, which needs no initialisation.
  struct Entry {
    int domain;
    int first_thread;
  };

  Offer unpack(Entry entry) const {
    const bool is_thread = view_.unit_level() == kThread;
    return {entry.domain,
            {entry.first_thread,
             is_thread ? entry.first_thread + 1 : view_.domains()[entry.domain].end}};
  }
  int count_leading(auto is_before) const;
  void group_by(Level level);

  const View& view_;
  std::unique_ptr<Entry[]> entries_;
  int size_ = 0;
  std::vector<Range> homes_;  // by offer; empty without -bwithin
};

}  // namespace bindd
