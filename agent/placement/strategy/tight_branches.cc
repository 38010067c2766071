#include "agent/placement/strategy/tight_branches.h"

namespace bindd {
namespace {

// The largest children, as many as it takes to have `count` units.
struct Largest {
  Largest(std::span<const Branch> children, int count) {
    std::vector<int> of_size(count);
    for (const Branch& child : children) {
      if (child.size() < count) {
        ++of_size[child.size()];
      } else {
        number = 1;
        total = std::max(total, child.size());
      }
    }
    for (smallest = std::max(total, count); total < count;) {
      --smallest;
      for (int left = of_size[smallest]; left > 0 && total < count; --left, ++number)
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
  if (catalog[trunk.offers.front()].domain == trunk.domain) return branches;
  branches.reserve(std::min(trunk.size(), 32));
  for (auto first = trunk.offers.begin(), last = trunk.offers.end(); first != last;) {
    int child = catalog[*first].domain;
    while (child - domains[child].up != trunk.domain) child -= domains[child].up;
    const int after = child + domains[child].size;
    const auto is_inside = [&](int offer) { return catalog[offer].domain < after; };
    auto end = first + 1;
    if (!domains[child].flat) end = std::partition_point(end, last, is_inside);
    while (end != last && is_inside(*end)) ++end;
    branches.emplace_back() = {child, {std::exchange(first, end), end}};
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

bool keep_best_by_size(std::vector<Branch>& children, int count) {
  const Largest largest(children, count);
  if (largest.total >= 64) return false;
  const int least = count - (largest.total - largest.smallest);
  std::erase_if(children, [&](const Branch& child) { return child.size() < least; });
  // Bit s of sums(i)[n] says that some n of the children from the i-th on have s units.
  const size_t width = largest.number + 1;
  std::vector<uint64_t> table((children.size() + 1) * width);
  const auto sums = [&](size_t i) { return &table[i * width]; };
  sums(children.size())[0] = 1;
  for (size_t i = children.size(); i-- > 0;) {
    const int size = children[i].size();
    uint64_t* row = sums(i);
    const uint64_t* later = row + width;
    row[0] = 1;
    for (size_t n = 1; n < width; ++n) row[n] = later[n] | later[n - 1] << size;
  }

  int units = count + std::countr_zero(sums(0)[largest.number] >> count);
  size_t kept = 0;
  for (size_t i = 0; units > 0; ++i) {
    const int rest = units - children[i].size();
    if (rest < 0 || (sums(i + 1)[largest.number - kept - 1] >> rest & 1) == 0) continue;
    children[kept++] = children[i];
    units = rest;
  }
  children.resize(kept);
  return true;
}

}  // namespace bindd
