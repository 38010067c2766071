#include "agent/placement/catalog.h"

#include <algorithm>

namespace bindd {
namespace {

// The domain of `level` that has all of `cores`, or -1.
int enclosing(std::span<const Domain> domains, Range cores, Level level) {
  int index = cores.first;
  while ((domains[index].levels & bit(level)) == 0) {
    if (index == 0) return -1;
    index -= domains[index].up;
  }
  return cores.end <= index + domains[index].size ? index : -1;
}

template <typename Before>
int count_leading(std::span<const Offer> offers, Before before) {
  return static_cast<int>(std::partition_point(offers.begin(), offers.end(), before) -
                          offers.begin());
}

}  // namespace

Catalog::Catalog(const View& view, char within, Homes homes) : view_(view) {
  offers_.reserve(view.topology().thread_count());
  view.for_each_offer(view.everything(), [&](const Offer& offer) {
    offers_.push_back(offer);
    return true;
  });
  if (within != 0) group_by(view.topology().level_for(within));
  if (homes == Homes::kIgnored) homes_.clear();
}

void Catalog::group_by(Level level) {
  const auto home = [&](const Offer& offer) {
    return enclosing(view_.domains(), view_.cores_of(offer), level);
  };
  std::erase_if(offers_, [&](const Offer& offer) { return home(offer) < 0; });
  for (Range group; group.end < size();) {
    group.first = group.end;
    const int shared = home(offers_[group.first]);
    while (group.end < size() && home(offers_[group.end]) == shared) ++group.end;
    homes_.insert(homes_.end(), group.size(), group);
  }
}

Range Catalog::in_window(Range window) const {
  return {
      count_leading(offers_,
                    [&](auto& offer) { return view_.cores_of(offer).first < window.first; }),
      count_leading(offers_, [&](auto& offer) { return view_.cores_of(offer).end <= window.end; })};
}

Range Catalog::below(int domain) const {
  const int end = domain + view_.domains()[domain].size;
  return {count_leading(offers_, [&](const Offer& offer) { return offer.domain < domain; }),
          count_leading(offers_, [&](const Offer& offer) { return offer.domain < end; })};
}

}  // namespace bindd
