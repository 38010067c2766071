#include "agent/placement/attempt.h"

#include <optional>

#include "agent/placement/strategy/picker.h"
#include "agent/placement/strategy/share.h"
#include "agent/placement/view/window.h"

namespace bindd {
namespace {

// Deals offers out to slots, `amount` each, in the order in which they come.
class Dealer {
 public:
  explicit Dealer(const View& view) : view_(view) { slots_.reserve(set_count(view.request())); }

  // False once every slot is full.
  bool deal(const Offer& offer) {
    view_.grant(offer, units_ == 0 ? slots_.emplace_back() : slots_.back());
    if (++units_ < view_.request().amount) return true;
    units_ = 0;
    return std::ssize(slots_) < set_count(view_.request());
  }
  std::vector<CpuSet> slots() && {
    if (units_ > 0) slots_.pop_back();
    return std::move(slots_);
  }

 private:
  const View& view_;
  std::vector<CpuSet> slots_;
  int units_ = 0;  // in the last slot, until it is full
};

// The common request needs no catalog: it stops reading the host as soon as it has enough.
std::vector<CpuSet> pack_in_one_pass(const View& view, const Terms& terms) {
  Dealer dealer(view);
  view.for_each_offer(terms.window ? WindowFinder(view).find() : view.everything(),
                      [&](const Offer& offer) { return dealer.deal(offer); });
  return std::move(dealer).slots();
}

// Many slots of one unit are tightest when they are chosen together, as one large slot.
std::vector<CpuSet> tighten_together(const View& view, const Terms& terms) {
  const Catalog catalog(view, terms.within, Catalog::Homes::kIgnored);
  const CpuSet* zone = terms.zones.empty() ? nullptr : terms.zones.data();
  Dealer dealer(view);
  const auto picker = make_tight_picker(catalog, zone, 1);
  for (const int offer : picker->pick({0, catalog.size()}, set_count(view.request()), 1)) {
    dealer.deal(catalog[offer]);
  }
  return std::move(dealer).slots();
}

// One for each zone.
std::vector<std::unique_ptr<Picker>> make_pickers(const Catalog& catalog, const Terms& terms) {
  const int slots = set_count(catalog.view().request());
  const auto make = [&](const CpuSet* zone) {
    if (terms.strategy == Strategy::kTight) return make_tight_picker(catalog, zone, slots);
    if (terms.strategy == Strategy::kSpread) return make_spread_picker(catalog, zone, slots);
    return make_pack_picker(catalog, zone);
  };
  std::vector<std::unique_ptr<Picker>> pickers;
  pickers.reserve(terms.zones.size());
  for (const CpuSet& zone : terms.zones) pickers.push_back(make(&zone));
  if (pickers.empty()) pickers.push_back(make(nullptr));
  return pickers;
}

std::vector<CpuSet> pick_slot_by_slot(const View& view, const Terms& terms) {
  const Catalog catalog(view, terms.within, Catalog::Homes::kKept);
  const auto pickers = make_pickers(catalog, terms);
  std::optional<WindowFinder> finder;
  if (terms.window) finder.emplace(view);
  Dealer dealer(view);
  const int slots = set_count(view.request());
  for (int slot = 0; slot < slots; ++slot) {
    const Range window = finder ? catalog.in_window(finder->find()) : Range{0, catalog.size()};
    Picker& picker = *pickers[terms.zone_of(slot)];
    const std::vector<int> chosen = picker.pick(window, view.request().amount, slots - slot);
    if (chosen.empty()) break;
    for (const int offer : chosen) {
      dealer.deal(catalog[offer]);
      if (finder) finder->take(catalog[offer]);
      for (const auto& other : pickers) {
        if (other.get() != &picker) other->take(offer);
      }
    }
  }
  return std::move(dealer).slots();
}

}  // namespace

std::vector<CpuSet> attempt(const View& view, const Terms& terms) {
  if (view.request().amount == kAll) return share_out(view, terms);
  const bool one_window = !terms.window || set_count(view.request()) == 1;
  if (terms.strategy == Strategy::kPack && one_window && terms.within == 0 && terms.zones.empty()) {
    return pack_in_one_pass(view, terms);
  }
  if (terms.strategy == Strategy::kTight && view.request().amount == 1 && !terms.window &&
      terms.zones.size() <= 1) {
    return tighten_together(view, terms);
  }
  return pick_slot_by_slot(view, terms);
}

}  // namespace bindd
