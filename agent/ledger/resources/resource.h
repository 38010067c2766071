// A kind of thing that holdings own. A resource has one member of `Resources`, and its operations
// read and write that member alone. The ledger, the pool, the invariants and the journal know only
// the functions at the end of this file, which loop over every resource.
//
// A resource is a set of named units, as CPUs are, or a quantity, as bytes of memory are.
#pragma once

#include <string>
#include <vector>

#include "agent/ledger/binding.h"
#include "agent/model/topology.h"

namespace bindd {

class Encoder;
class ObjectReader;

// What one request faces before it is placed.
struct Draw {
  Resources pool;   // The request may draw on these resources.
  Resources held;   // The request's rivals hold these resources.
  Resources claim;  // The job holds these resources whatever placement chooses.
};

class Resource {
 public:
  virtual ~Resource() = default;

  virtual bool is_in(const Resources& some) const = 0;
  virtual void add(Resources& sum, const Resources& part) const = 0;
  // `rest` need not have all of `part`. A quantity stops at zero.
  virtual void subtract(Resources& rest, const Resources& part) const = 0;
  // Whether `one` and `other` name a common unit. Two quantities never overlap.
  virtual bool overlap(const Resources& one, const Resources& other) const = 0;
  virtual void add_all_of(const Topology& host, Resources& sum) const = 0;
  // The resource's part of `some` in words, such as "CPUs 0-3".
  virtual std::string describe(const Resources& some, const Topology& host) const = 0;

  virtual bool is_quantity() const { return false; }
  // Whether the agent can move a live process to other units. If it cannot, a job keeps its units
  // through a resumption, a resize and `release -force`.
  virtual bool can_move() const { return false; }
  // Whether `binding` may take units that its sibling holds. Asked only if binding.may_share().
  virtual bool may_share(const Binding& /*binding*/, const Binding& /*sibling*/) const {
    return false;
  }
  // Narrows the binding's pool, and adds to its claim.
  virtual void prepare(const Binding& /*binding*/, const Topology& /*host*/, Draw& /*draw*/) const {
  }

  // The stored form is keys of a JSON object. The keys are left out if `some` has none of this.
  virtual void write(const Resources& some, Encoder& out) const = 0;
  virtual void read(ObjectReader& in, Resources& some) const = 0;
};

const Resource& cpu_resource();
const Resource& gpu_resource();
const Resource& memory_resource();
const std::vector<const Resource*>& held_resources();

Resources& operator+=(Resources& sum, const Resources& part);
Resources& operator-=(Resources& rest, const Resources& part);
Resources operator-(Resources rest, const Resources& part);
// As much of `some` as `limit` has.
Resources operator&(const Resources& some, const Resources& limit);
bool is_nothing(const Resources& some);
bool overlap(const Resources& one, const Resources& other);
Resources all_of(const Topology& host);
std::string describe(const Resources& some, const Topology& host);

Resources immovable(Resources some);
bool has_quantities(const Resources& some);
Resources without_quantities(const Resources& some);
// What the sibling has that the binding may not share with it.
Resources kept_from(const Binding& binding, const Binding& sibling);
// The part of `wanted` that conflicts with `held`. For named units, that is the units in both. For
// a quantity, it is the amount by which their sum exceeds `pool`.
Resources contested(const Resources& wanted, const Resources& held, const Resources& pool);

}  // namespace bindd
