#include "agent/placement/strategy/tight_shortlist.h"

#include <algorithm>
#include <tuple>

namespace bindd {

Shortlist::Shortlist(const Catalog& catalog, Stock& stock, const Tariff& tariff, int count,
                     Solve solve)
    : catalog_(catalog),
      domains_(catalog.view().domains()),
      stock_(stock),
      tariff_(tariff),
      count_(count),
      solve_(std::move(solve)),
      first_offer_(domains_.size() + 1),
      ratings_(domains_.size()) {
  int offer = 0;
  for (int domain = 0; domain < std::ssize(first_offer_); ++domain) {
    while (offer < catalog.size() && catalog[offer].domain < domain) ++offer;
    first_offer_[domain] = offer;
  }
}

Range Shortlist::offers_of(int domain, Range window) const {
  const int first = std::max(first_offer_[domain], window.first);
  return {first,
          std::max(first, std::min(first_offer_[domain + domains_[domain].size], window.end))};
}

bool Shortlist::may_split(int domain, Range offers) const {
  return domains_[domain].layered && !domains_[domain].flat && !offers.empty() &&
         catalog_[offers.first].domain != domain;
}

// A slot in one domain costs the same in all above it, so the search goes down until there is a
// tie.
std::vector<Range> Shortlist::parts(Range window, int slots_left) {
  std::vector<int> best = {0};
  while (best.size() == 1 && may_split(best[0], offers_of(best[0], window))) {
    const int domain = best[0];
    std::tuple<Tally, Tally, int> least{Cost::impossible().touched, 0, 0};
    for (int child = domain + 1; child < domain + domains_[domain].size;
         child += domains_[child].size) {
      const Rating& rating = rate(child, window);
      if (!rating.cost.possible()) continue;
      // What counts next is how many of the remaining slots would fit in the child itself.
      const std::tuple key{rating.cost.touched, rating.cost.fresh,
                           -std::min(rating.available / count_, slots_left)};
      if (key < least) best.clear();
      if (key <= least) best.push_back(child);
      least = std::min(least, key);
    }
    if (best[0] == domain) break;
  }
  std::vector<Range> parts;
  parts.reserve(best.size());
  for (const int domain : best) parts.push_back(offers_of(domain, window));
  return parts;
}

const Shortlist::Rating& Shortlist::rate(int domain, Range window) {
  Rating& rating = ratings_[domain];
  const Range offers = offers_of(domain, window);
  if (rating.offers.first == offers.first && rating.offers.end == offers.end) return rating;
  rating = {offers, 0, Cost::impossible()};
  if (may_split(domain, offers)) {
    for (int child = domain + 1; child < domain + domains_[domain].size;
         child += domains_[child].size) {
      const Rating& part = rate(child, window);
      rating.available += part.available;
      rating.cost = std::min(rating.cost, part.cost);
    }
  } else {
    rating.available = static_cast<int>(stock_.first(offers, offers.size()).size());
  }
  if (rating.cost.possible()) {
    rating.cost = rating.cost + tariff_.of_domain(domain, 0, 0);
  } else if (rating.available >= count_) {
    rating.cost = cost_inside(domain, solve_(offers));
  }
  return rating;
}

Cost Shortlist::cost_inside(int domain, const std::vector<int>& chosen) const {
  if (chosen.empty()) return Cost::impossible();
  Cost cost;
  // The offers ascend, so an ancestor is new unless it lies before the last of them.
  int last = domain - 1;
  for (const int offer : chosen) {
    const int unit = catalog_[offer].domain;
    cost = cost + tariff_.of_contents(unit);
    for (int index = unit; index > last; index -= domains_[index].up)
      cost = cost + tariff_.of_domain(index, 0, 0);
    last = unit;
  }
  return cost;
}

void Shortlist::note_taken(int offer) {
  for (int index = catalog_[offer].domain; index > 0; index -= domains_[index].up)
    ratings_[index].offers = {-1, -1};
}

}  // namespace bindd
