// CPUs, by the kernel's numbers.
#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/ledger/resources/resource.h"

namespace bindd {
namespace {

class CpuResource final : public Resource {
  bool is_in(const Resources& some) const override { return !some.cpus.empty(); }
  void add(Resources& sum, const Resources& part) const override { sum.cpus |= part.cpus; }
  void subtract(Resources& rest, const Resources& part) const override { rest.cpus -= part.cpus; }
  bool overlap(const Resources& one, const Resources& other) const override {
    return one.cpus.intersects(other.cpus);
  }
  void add_all_of(const Topology& host, Resources& sum) const override { sum.cpus |= host.cpus(); }
  std::string describe(const Resources& some, const Topology& /*host*/) const override {
    return name_cpus(some.cpus);
  }

  bool can_move() const override { return true; }
  // One scheduler chose both sets, and said that they may share CPUs.
  bool may_share(const Binding& binding, const Binding& sibling) const override {
    return binding.asked().overlap && binding.asked().cpus && sibling.asked().cpus &&
           binding.key.source == sibling.key.source;
  }

  void write(const Resources& some, Encoder& out) const override { out(if_any("cpus"), some.cpus); }
  void read(ObjectReader& in, Resources& some) const override {
    Decoder{in}(if_any("cpus"), some.cpus);
  }
};

}  // namespace

const Resource& cpu_resource() {
  static const CpuResource resource;
  return resource;
}

}  // namespace bindd
