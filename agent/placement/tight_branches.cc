#include "agent/placement/tight_branches.h"

#include <functional>

namespace bindd {
namespace {

// The largest children, as many as it takes to have `count` units.
struct Largest {
  Largest(std::span<const Branch> children, int count) {
    std::vector<int> sizes(children.size());
    std::transform(children.begin(), children.end(), sizes.begin(), std::mem_fn(&Branch::size));
    std::make_heap(sizes.begin(), sizes.end());
    for (; total < count; sizes.pop_back(), ++number) {
      std::pop_heap(sizes.begin(), sizes.end());
      smallest = sizes.back();
      total += smallest;
    }
  }

  int number = 0;
  int total = 0;
  int smallest = 0;
};

}  // namespace

std::vector<Branch> branches_of(const Catalog& catalog, const Branch& trunk) {
  const auto domains = catalog.view().domains();
  std::vector<Branch> branches;
  branches.reserve(std::min(trunk.size(), 32));
  for (auto first = trunk.offers.begin(); first != trunk.offers.end();) {
    int child = catalog[*first].domain;
    if (child == trunk.domain) break;
    while (child - domains[child].up != trunk.domain) child -= domains[child].up;
    const int after = child + domains[child].size;
    const auto end = std::find_if(first, trunk.offers.end(),
                                  [&](int offer) { return catalog[offer].domain >= after; });
    branches.push_back({child, {std::exchange(first, end), end}});
  }
  return branches;
}

Support::Support(std::span<const Branch> children, Range counts, bool layered) {
  for (const Branch& child : children) total_ += child.size();
  if (!layered) return;
  const Largest largest(children, counts.first);
  if (largest.total < counts.end - 1) return;  // the higher counts need more children
  total_ = largest.total;
  smallest_ = largest.smallest;
}

void keep_best_by_size(std::vector<Branch>& children, int count) {
  const Largest largest(children, count);
  if (largest.total >= 64) return;
  // Bit s of sums(i, n) says that some n of the children from the i-th on have s units.
  const size_t width = largest.number + 1;
  std::vector<uint64_t> table((children.size() + 1) * width);
  const auto sums = [&](size_t i, size_t n) -> uint64_t& { return table[i * width + n]; };
  sums(children.size(), 0) = 1;
  for (size_t i = children.size(); i-- > 0;) {
    sums(i, 0) = 1;
    for (size_t n = 1; n < width; ++n)
      sums(i, n) = sums(i + 1, n) | sums(i + 1, n - 1) << children[i].size();
  }

  int units = count + std::countr_zero(sums(0, largest.number) >> count);
  size_t kept = 0;
  for (size_t i = 0; units > 0; ++i) {
    const int rest = units - children[i].size();
    if (rest < 0 || (sums(i + 1, largest.number - kept - 1) >> rest & 1) == 0) continue;
    children[kept++] = children[i];
    units = rest;
  }
  children.resize(kept);
}

}  // namespace bindd
