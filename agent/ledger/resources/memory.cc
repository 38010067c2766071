// Memory, as a number of bytes.
#include <algorithm>

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/ledger/resources/resource.h"

namespace bindd {
namespace {

class MemoryResource final : public Resource {
  bool is_quantity() const override { return true; }
  bool is_in(const Resources& some) const override { return some.memory > 0; }
  void add(Resources& sum, const Resources& part) const override { sum.memory += part.memory; }
  void subtract(Resources& rest, const Resources& part) const override {
    rest.memory -= std::min(rest.memory, part.memory);
  }
  bool overlap(const Resources& /*one*/, const Resources& /*other*/) const override {
    return false;
  }
  // A GPU's memory may be a NUMA node, but an ordinary allocation never lands there.
  void add_all_of(const Topology& host, Resources& sum) const override {
    for (const MemoryNode& node : host.memory()) {
      if (node.kind != std::string_view("GPUMemory"))
        sum.memory += static_cast<int64_t>(node.bytes);
    }
  }
  std::string describe(const Resources& some, const Topology& /*host*/) const override {
    return format_size(some.memory) + " of memory";
  }

  void prepare(const Binding& binding, const Topology& /*host*/, Draw& draw) const override {
    draw.claim.memory = binding.request().mem_bytes;
  }

  void write(const Resources& some, Encoder& out) const override {
    if (is_in(some)) out(if_any("memory"), some.memory);
  }
  void read(ObjectReader& in, Resources& some) const override {
    Decoder{in}(if_any("memory"), some.memory);
  }
};

}  // namespace

const Resource& memory_resource() {
  static const MemoryResource resource;
  return resource;
}

}  // namespace bindd
