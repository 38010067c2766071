// -bstrategy tight. The solver is exact; this file keeps its work bounded on described hosts far
// larger than Linux can run, so that no request stalls the agent.
#include <algorithm>
#include <optional>

#include "agent/placement/strategy/picker.h"
#include "agent/placement/strategy/tight_branches.h"
#include "agent/placement/strategy/tight_shortlist.h"
#include "agent/placement/strategy/tight_solver.h"

namespace bindd {
namespace {

constexpr int kMostCpusOfLinux = 8192;
// Offers times units over all slots: enough for any request on that many units.
constexpr int64_t kSolverSteps = int64_t{kMostCpusOfLinux} * kMostCpusOfLinux;
// Offers looked at over all slots: enough for any request on 2,048 units.
constexpr int kOffersSeen = 2048 * 2048;

class TightPicker : public Picker {
 public:
  TightPicker(const Catalog& catalog, const CpuSet* zone, int slots)
      : catalog_(catalog), stock_(catalog, zone), tariff_(catalog.view()), slots_(slots) {}

  std::vector<int> pick(Range window, int count, int slots_left) override {
    if (slots_ > 1) tariff_.begin_slot(count, slots_left);
    std::vector<int> chosen = cheapest(
        slots_ > 1 ? shortlisted(window, count, slots_left) : candidates(window, count), count);
    if (chosen.empty() || slots_left == 1) return chosen;
    for (const int offer : chosen) take(offer);
    resume_ = chosen.front();
    return chosen;
  }

  void take(int offer) override {
    stock_.remove(offer);
    tariff_.note_taken(catalog_[offer]);
    if (shortlist_) shortlist_->note_taken(offer);
  }

 private:
  std::vector<int> cheapest(std::span<const int> offers, int count) const {
    return std::ssize(offers) * count <= kSolverSteps / slots_
               ? cheapest_offers(catalog_, tariff_, offers, count)
               : largest_first(offers, count);
  }

  int most_offers(int count) const { return std::max(kOffersSeen / slots_, 2 * count); }

  std::vector<int> shortlisted(Range window, int count, int slots_left) {
    if (catalog_.size() > kMostCpusOfLinux) return candidates(window, count);
    if (!shortlist_) {
      shortlist_.emplace(catalog_, stock_, tariff_, count, [this, count](Range part) {
        return cheapest(candidates(part, count), count);
      });
    }
    const std::vector<Range> parts = shortlist_->parts(window, slots_left);
    if (parts.size() == 1) return candidates(parts.front(), count);
    // Any of the parts holds the slot, so the first few will do if there is no time for all.
    std::vector<int> offers;
    for (const Range part : parts) {
      const std::vector<int> more = candidates(part, count);
      offers.insert(offers.end(), more.begin(), more.end());
      if (std::ssize(offers) >= most_offers(count)) break;
    }
    return offers;
  }

  // The whole window if there is time. Otherwise a stretch of it that can hold the slot, from where
  // the last slot went.
  std::vector<int> candidates(Range window, int count) {
    const int most = most_offers(count);
    std::vector<int> offers = stock_.first(window, most + 1);
    if (std::ssize(offers) <= most) return offers;
    std::vector<int> fit = stock_.first_fit({std::max(window.first, resume_), window.end}, count);
    if (fit.empty()) fit = stock_.first_fit(window, count);
    return fit.empty() ? fit : stock_.first({fit.front(), window.end}, most);
  }

  // Takes the largest children whole and goes down into the smallest that holds the rest, until
  // what is left is small enough for the solver.
  std::vector<int> largest_first(std::span<const int> offers, int count) const {
    std::vector<int> chosen;
    Branch trunk{0, smallest_home(offers, count)};
    if (trunk.offers.empty()) return chosen;
    while (int64_t{trunk.size()} * count > kSolverSteps / slots_) {
      std::vector<Branch> children = branches_of(catalog_, trunk);
      if (children.empty()) {
        chosen.insert(chosen.end(), trunk.offers.begin(), trunk.offers.begin() + count);
        count = 0;
        break;
      }
      std::stable_sort(children.begin(), children.end(),
                       [](const Branch& a, const Branch& b) { return a.size() > b.size(); });
      auto child = children.begin();
      for (; child->size() < count; count -= (child++)->size()) {
        chosen.insert(chosen.end(), child->offers.begin(), child->offers.end());
      }
      for (trunk = *child; child != children.end() && child->size() >= count; ++child) {
        if (child->size() < trunk.size()) trunk = *child;
      }
    }
    if (count > 0) {
      const std::vector<int> rest = cheapest_offers(catalog_, tariff_, trunk.offers, count);
      chosen.insert(chosen.end(), rest.begin(), rest.end());
    }
    std::sort(chosen.begin(), chosen.end());
    return chosen;
  }

  // Of the homes with at least `count` of `offers`, the one with the fewest.
  std::span<const int> smallest_home(std::span<const int> offers, int count) const {
    std::span<const int> best;
    for (auto first = offers.begin(); first != offers.end();) {
      const auto end = std::lower_bound(first, offers.end(), catalog_.home_of(*first).end);
      if (end - first >= count && (best.empty() || end - first < std::ssize(best)))
        best = {first, end};
      first = end;
    }
    return best;
  }

  const Catalog& catalog_;
  Stock stock_;
  Tariff tariff_;
  std::optional<Shortlist> shortlist_;
  int slots_;
  int resume_ = 0;
};

}  // namespace

std::unique_ptr<Picker> make_tight_picker(const Catalog& catalog, const CpuSet* zone, int slots) {
  return std::make_unique<TightPicker>(catalog, zone, slots);
}

}  // namespace bindd
