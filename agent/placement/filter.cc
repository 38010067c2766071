#include "agent/placement/filter.h"

#include <cstring>

#include "agent/model/text.h"

namespace bindd {
namespace {

// A filter is as long as the host is large, so it is read eight letters at a time.
constexpr size_t kStride = sizeof(uint64_t);
constexpr uint64_t kLowercaseBits = 0x2020202020202020;

// The letter at `at` is the lowest byte; past the end come zeros.
uint64_t load_letters(std::string_view text, size_t at) {
  uint64_t letters = 0;
  if (at + kStride <= text.size()) {
    std::memcpy(&letters, &text[at], kStride);
    return std::endian::native == std::endian::little ? letters : __builtin_bswap64(letters);
  }
  for (size_t i = text.size(); i > at; --i)
    letters = letters << 8 | static_cast<uint8_t>(text[i - 1]);
  return letters;
}

bool same_letters(std::string_view filter, std::string_view host) {
  if (filter.size() != host.size()) return false;
  for (size_t at = 0; at < filter.size(); at += kStride) {
    if ((load_letters(filter, at) & ~kLowercaseBits) != load_letters(host, at)) return false;
  }
  return true;
}

void mask_lowercase(std::span<const Topology::Node> nodes, const Topology::Spelling& spelling,
                    std::string_view filter, Bitmap& masked) {
  int masked_up_to = 0;
  for (size_t at = 0; at < filter.size(); at += kStride) {
    for (uint64_t bits = load_letters(filter, at) & kLowercaseBits; bits != 0; bits &= bits - 1) {
      const Topology::Node& node = nodes[spelling.nodes[at + std::countr_zero(bits) / 8]];
      if (node.end <= masked_up_to) continue;
      masked.set(Range{node.first, node.end});
      masked_up_to = node.end;
    }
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
    mask_lowercase(topology.nodes(), spelling, filter, masked);
    return true;
  }
  return false;
}

std::string filter_mismatch(const Topology& topology, std::string_view filter) {
  return concat(quote(filter), " does not have the letters of this host, ",
                quote(topology.to_string()), "; a filter may leave out only every N, X, Y or T");
}

}  // namespace bindd
