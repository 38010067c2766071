#include "agent/ledger/resources/resource.h"

#include <algorithm>

namespace bindd {
namespace {

Resources without(Resources some, const auto& is_unwanted) {
  for (const Resource* resource : held_resources()) {
    if (resource->is_in(some) && is_unwanted(*resource)) resource->subtract(some, Resources(some));
  }
  return some;
}

}  // namespace

const std::vector<const Resource*>& held_resources() {
  static const std::vector all = {&cpu_resource(), &gpu_resource(), &memory_resource()};
  return all;
}

Resources& operator+=(Resources& sum, const Resources& part) {
  for (const Resource* resource : held_resources()) resource->add(sum, part);
  return sum;
}

Resources& operator-=(Resources& rest, const Resources& part) {
  for (const Resource* resource : held_resources()) resource->subtract(rest, part);
  return rest;
}

Resources operator-(Resources rest, const Resources& part) {
  rest -= part;
  return rest;
}

Resources operator&(const Resources& some, const Resources& limit) { return some - (some - limit); }

bool is_nothing(const Resources& some) {
  return std::ranges::none_of(held_resources(),
                              [&](const Resource* resource) { return resource->is_in(some); });
}

bool overlap(const Resources& one, const Resources& other) {
  return std::ranges::any_of(
      held_resources(), [&](const Resource* resource) { return resource->overlap(one, other); });
}

Resources all_of(const Topology& host) {
  Resources all;
  for (const Resource* resource : held_resources()) resource->add_all_of(host, all);
  return all;
}

std::string describe(const Resources& some, const Topology& host) {
  std::vector<std::string> parts;
  for (const Resource* resource : held_resources()) {
    if (resource->is_in(some)) parts.push_back(resource->describe(some, host));
  }
  return join(parts, " with ");
}

Resources immovable(Resources some) {
  return without(std::move(some), [](const Resource& resource) { return resource.can_move(); });
}

bool has_quantities(const Resources& some) {
  return std::ranges::any_of(held_resources(), [&](const Resource* resource) {
    return resource->is_quantity() && resource->is_in(some);
  });
}

Resources without_quantities(const Resources& some) {
  return without(some, [](const Resource& resource) { return resource.is_quantity(); });
}

Resources kept_from(const Binding& binding, const Binding& sibling) {
  return without(sibling.allocation, [&](const Resource& resource) {
    return binding.may_share() && resource.may_share(binding, sibling);
  });
}

Resources contested(const Resources& wanted, const Resources& held, const Resources& pool) {
  Resources lack = (wanted & pool) - (pool - held);
  if (overlap(wanted, held)) lack += without_quantities(wanted & held);
  return lack;
}

}  // namespace bindd
