#include "agent/placement/view/filter.h"

#include <cstring>

#include "agent/base/text.h"

namespace bindd {
namespace {

// A filter is as long as the host is large, so it is read eight letters at a time.
constexpr size_t kStride = sizeof(uint64_t);
constexpr uint64_t kLowercaseBits = 0x2020202020202020;

// The first letter is the lowest byte.
uint64_t load_letters(const char* text) {
  uint64_t letters = 0;
  std::memcpy(&letters, text, kStride);
  return std::endian::native == std::endian::little ? letters : __builtin_bswap64(letters);
}

bool same_letters(std::string_view filter, std::string_view host) {
  if (filter.size() != host.size()) return false;
  size_t at = 0;
#pragma GCC unroll 4
  for (; at + kStride <= filter.size(); at += kStride) {
    if ((load_letters(&filter[at]) & ~kLowercaseBits) != load_letters(&host[at])) return false;
  }
  for (; at < filter.size(); ++at) {
    if (uppercase(filter[at]) != host[at]) return false;
  }
  return true;
}

// The first lowercase letter from `at` on, or the end.
size_t next_lowercase(std::string_view filter, size_t at) {
  for (; at + kStride <= filter.size(); at += kStride) {
    const uint64_t bits = load_letters(&filter[at]) & kLowercaseBits;
    if (bits != 0) return at + std::countr_zero(bits) / 8;
  }
  while (at < filter.size() && !is_lowercase(filter[at])) ++at;
  return at;
}

void mask_lowercase(std::span<const Topology::Node> nodes, std::span<const int> node_at,
                    std::string_view filter, Bitmap& masked) {
  for (size_t at = next_lowercase(filter, 0); at < filter.size(); at = next_lowercase(filter, at)) {
    const Range threads{nodes[node_at[at]].first, nodes[node_at[at]].end};
    masked.set(threads);
    while (at < filter.size() && nodes[node_at[at]].first < threads.end) ++at;
  }
}

}  // namespace

bool apply_filter(const Topology& topology, std::string_view filter, Bitmap& masked) {
  if (filter.empty()) return true;
  if (filter == kFirstCore) {
    masked.set(threads_of(topology.core_at(0)));
    return true;
  }
  for (const Topology::Spelling& spelling : topology.spellings()) {
    if (!same_letters(filter, spelling.letters)) continue;
    mask_lowercase(topology.nodes(), spelling.nodes, filter, masked);
    return true;
  }
  return false;
}

std::string filter_mismatch(const Topology& topology, std::string_view filter) {
  return fmt::format(
      "{} does not have the letters of this host, {}; copy those letters, though a filter may "
      "leave out every N, X, Y or T",
      quote(filter), quote(topology.to_string()));
}

}  // namespace bindd
