// GPUs, by their PCI addresses.
#include <algorithm>
#include <functional>

#include "agent/api/decode.h"
#include "agent/api/encode.h"
#include "agent/ledger/resources/resource.h"
#include "agent/placement/devices/locality.h"

namespace bindd {
namespace {

class GpuResource final : public Resource {
  static auto is_among(const Resources& some) {
    return [&some](const std::string& id) { return std::ranges::count(some.gpus, id) > 0; };
  }

  bool is_in(const Resources& some) const override { return !some.gpus.empty(); }
  void add(Resources& sum, const Resources& part) const override {
    for (const std::string& id : part.gpus) {
      if (!is_among(sum)(id)) sum.gpus.push_back(id);
    }
  }
  void subtract(Resources& rest, const Resources& part) const override {
    std::erase_if(rest.gpus, is_among(part));
  }
  bool overlap(const Resources& one, const Resources& other) const override {
    return std::ranges::any_of(one.gpus, is_among(other));
  }
  void add_all_of(const Topology& host, Resources& sum) const override {
    sum.gpus = gpu_ids(host, host.gpus());
  }
  std::string describe(const Resources& some, const Topology& host) const override {
    const GpuSet numbers = gpu_numbers(host, some.gpus);
    return numbers.empty() ? "GPU " + join(some.gpus, ",") : fmt::format("gpu:{}", numbers);
  }

  bool may_share(const Binding& binding, const Binding& sibling) const override {
    // Nothing can refuse an unbound job, and it uses what it was given whoever else has that.
    if (binding.unbound && binding.holds_given()) return true;
    // The steps of a job that has no CPUs are not its children, and are given its GPUs all the
    // same.
    if (!sibling.is_bound() && !sibling.key.source.empty() && !binding.key.source.empty() &&
        binding.owner == sibling.owner && binding.key.creator == sibling.key.creator) {
      return true;
    }
    const bool is_schedulers =
        !binding.key.source.empty() || (binding.asked().overlap && sibling.asked().overlap);
    if (!is_schedulers || binding.key.source != sibling.key.source ||
        binding.key.creator != sibling.key.creator) {
      return false;
    }
    // A scheduler may give one GPU to several jobs. A step that merely has its job's GPUs keeps no
    // other step from them.
    return binding.parent == kNoGrant ? binding.holds_given() && sibling.holds_given()
                                      : binding.holds_given() || sibling.holds_given();
  }

  void prepare(const Binding& binding, const Topology& host, Draw& draw) const override {
    const Spec& spec = *binding.spec;
    const bool is_step = binding.parent != kNoGrant;
    if (is_in(spec.given) || (!is_step && !binding.key.source.empty())) {
      std::erase_if(draw.pool.gpus, std::not_fn(is_among(spec.given)));
    }
    if (binding.holds_given()) {
      add(draw.claim, draw.pool);
      // A step that asks for no GPU does not wait for one.
      if (is_step) subtract(draw.claim, draw.held);
    }
    if (spec.allowed_gpus) {
      draw.pool.gpus = gpu_ids(host, gpu_numbers(host, draw.pool.gpus) & *spec.allowed_gpus);
    }
  }

  void write(const Resources& some, Encoder& out) const override { out(if_any("gpus"), some.gpus); }
  void read(ObjectReader& in, Resources& some) const override {
    Decoder{in}(if_any("gpus"), some.gpus);
  }
};

}  // namespace

const Resource& gpu_resource() {
  static const GpuResource resource;
  return resource;
}

}  // namespace bindd
