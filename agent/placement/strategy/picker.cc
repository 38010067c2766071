#include "agent/placement/strategy/picker.h"

#include <algorithm>

namespace bindd {
namespace {

class PackPicker : public Picker {
 public:
  PackPicker(const Catalog& catalog, const CpuSet* zone) : stock_(catalog, zone) {}

  std::vector<int> pick(Range window, int count, int /*slots_left*/) override {
    // What an earlier slot passed over cannot have gained room since.
    std::vector<int> chosen =
        stock_.first_fit({std::max(window.first, passed_), window.end}, count);
    for (const int offer : chosen) take(offer);
    if (!chosen.empty()) passed_ = chosen.back();
    return chosen;
  }
  void take(int offer) override { stock_.remove(offer); }

 private:
  Stock stock_;
  int passed_ = 0;
};

}  // namespace

Stock::Stock(const Catalog& catalog, const CpuSet* zone)
    : catalog_(catalog), skip_(catalog.size() + 1) {
  if (zone == nullptr) return;
  Bitmap outside = catalog.view().grantable();
  outside -= Bitmap(catalog.view().topology(), *zone);
  for (int offer = 0; offer < catalog.size(); ++offer) {
    if (outside.any(catalog[offer].threads)) remove(offer);
  }
}

std::vector<int> Stock::first(Range range, int count) {
  std::vector<int> offers(std::clamp(range.size(), 0, count));
  if (is_whole_) {
#pragma GCC unroll 8
    for (int& offer : offers) offer = range.first++;
    return offers;
  }
  auto out = offers.begin();
  for (int offer = range.first; out != offers.end(); ++offer) {
    offer = next(offer);
    if (offer >= range.end) break;
    *out++ = offer;
  }
  offers.erase(out, offers.end());
  return offers;
}

std::vector<int> Stock::first_fit(Range range, int count) {
  for (int offer = next(range.first); offer < range.end;) {
    const int end = std::min(catalog_.home_of(offer).end, range.end);
    std::vector<int> offers = first({offer, end}, count);
    if (std::ssize(offers) == count) return offers;
    offer = next(end);
  }
  return {};
}

std::unique_ptr<Picker> make_pack_picker(const Catalog& catalog, const CpuSet* zone) {
  return std::make_unique<PackPicker>(catalog, zone);
}

}  // namespace bindd
