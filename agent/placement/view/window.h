// -bstart and -bstop: the part of the sorted string that a slot may use.
#pragma once

#include <functional>
#include <queue>
#include <vector>

#include "agent/placement/view/view.h"

namespace bindd {

inline bool has_window(const Request& request) { return request.start != 0 || request.stop != 0; }

// Finds each slot's window in turn. Threads only ever become busy, so a window never opens earlier
// than the previous window. All of a request's slots together therefore read the string once.
class WindowFinder {
 public:
  explicit WindowFinder(const View& view);

  // A range of the view's domains; empty if -bstart matches nothing.
  Range find();
  // Makes an offer's threads busy for later slots.
  void take(const Offer& offer);

 private:
  // A letter of the sorted string: its domain's index times kLettersPerDomain, plus its own index.
  using Mark = int;
  static constexpr int kLettersPerDomain = 8;

  Mark match_in(int index, char letter) const;
  Mark next_match(Mark from, char letter) const;

  const View& view_;
  Bitmap busy_;
  Mark end_;
  Mark opening_;
  Mark closing_ = 0;
  // Matches of a lowercase -bstop that earlier slots made, perhaps behind closing_.
  std::priority_queue<Mark, std::vector<Mark>, std::greater<>> new_stops_;
};

}  // namespace bindd
