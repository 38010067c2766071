#include "agent/placement/view/catalog.h"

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

}  // namespace

Catalog::Catalog(const View& view, char within, Homes homes)
    : view_(view),
      entries_(std::make_unique_for_overwrite<Entry[]>(view.topology().thread_count())) {
  Entry* end = entries_.get();
  view.for_each_offer(view.everything(), [&](const Offer& offer) {
    *end++ = {offer.domain, offer.threads.first};
    return true;
  });
  size_ = static_cast<int>(end - entries_.get());
  if (within != 0) group_by(view.topology().level_for(within));
  if (homes == Homes::kIgnored) homes_.clear();
}

void Catalog::group_by(Level level) {
  const auto home = [&](Entry entry) {
    return enclosing(view_.domains(), view_.cores_of(unpack(entry)), level);
  };
  Entry* first = entries_.get();
  size_ = static_cast<int>(
      std::remove_if(first, first + size_, [&](Entry entry) { return home(entry) < 0; }) - first);
  for (Range group; group.end < size();) {
    group.first = group.end;
    const int shared = home(entries_[group.first]);
    while (group.end < size() && home(entries_[group.end]) == shared) ++group.end;
    homes_.insert(homes_.end(), group.size(), group);
  }
}

int Catalog::count_leading(auto is_before) const {
  const Entry* first = entries_.get();
  const auto is_early = [&](Entry entry) { return is_before(unpack(entry)); };
  return static_cast<int>(std::partition_point(first, first + size_, is_early) - first);
}

Range Catalog::in_window(Range window) const {
  return {count_leading([&](Offer offer) { return view_.cores_of(offer).first < window.first; }),
          count_leading([&](Offer offer) { return view_.cores_of(offer).end <= window.end; })};
}

Range Catalog::below(int domain) const {
  const int end = domain + view_.domains()[domain].size;
  return {count_leading([&](Offer offer) { return offer.domain < domain; }),
          count_leading([&](Offer offer) { return offer.domain < end; })};
}

}  // namespace bindd
