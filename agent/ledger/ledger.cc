#include "agent/ledger/ledger.h"

#include <algorithm>
#include <utility>

namespace bindd {
namespace {

// A client sends its call again within a tenth of a second of the agent's return.
constexpr size_t kReceiptsOfAUser = 1024;

size_t hash_of(std::string_view id) { return std::hash<std::string_view>()(id); }

bool holds_anything(const Binding& binding) {
  return !binding.is_suspended() && !is_nothing(binding.allocation);
}

// Gives the turnover that undoes it.
Turnover turn_over(Binding& binding, const Turnover& turnover) {
  Turnover undo{turnover.grant, turnover.left, turnover.came, turnover.awaited, turnover.arrived};
  std::vector<ProcessId>& processes = binding.presence.processes;
  if (!turnover.left.empty()) {
    std::erase_if(processes,
                  [&](auto id) { return std::ranges::binary_search(turnover.left, id); });
  }
  for (const ProcessId& id : turnover.came) {
    const auto place = std::ranges::lower_bound(processes, id);
    if (place == processes.end() || *place != id) processes.insert(place, id);
  }
  binding.lifetime.awaited |= turnover.awaited;
  if (!turnover.awaited.empty()) binding.lifetime.ends_when_empty = false;
  for (const int slot : turnover.arrived) binding.lifetime.note_arrival(slot);
  return undo;
}

template <typename Map>
const typename Map::mapped_type* value_at(const Map& map, const typename Map::key_type& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? nullptr : &entry->second;
}

}  // namespace

Transaction Ledger::apply(const Transaction& change) {
  Transaction undo;
  for (const GrantNumber grant : change.drop) {
    if (auto node = bindings_.extract(grant)) {
      unindex_key(node.mapped());
      unindex(undo.put.emplace_back(std::move(node.mapped())));
    }
  }
  for (const Binding& binding : change.put) {
    const GrantNumber grant = binding.grant;
    const auto [entry, is_new] = bindings_.try_emplace(grant, binding);
    if (is_new) {
      undo.drop.push_back(grant);
      index_key(binding);
    } else {
      const Binding& before = undo.put.emplace_back(std::move(entry->second));
      unindex(before);
      if (before.key != binding.key) {
        unindex_key(before);
        index_key(binding);
      }
      entry->second = binding;
    }
    last_suspension_ = std::max(last_suspension_, binding.suspension);
    index(entry->second);
    skip_to_grant(grant + 1);
  }
  for (const Turnover& turnover : change.turnovers) {
    if (const auto entry = bindings_.find(turnover.grant); entry != bindings_.end())
      undo.turnovers.push_back(turn_over(entry->second, turnover));
  }
  for (const GrantNumber grant : change.cancel) {
    if (auto node = reservations_.extract(grant)) undo.reserve.push_back(std::move(node.mapped()));
  }
  for (const Reservation& reservation : change.reserve) {
    const GrantNumber grant = undo.cancel.emplace_back(reservation.grant);
    reservations_[grant] = reservation;
    skip_to_grant(grant + 1);
  }
  for (const Receipt& receipt : change.receipts) {
    std::deque<Receipt>& latest = receipts_[receipt.caller];
    latest.push_front(receipt);
    undo.receipts.push_back({receipt.caller, receipt.call, kNoGrant});
    if (latest.size() > kReceiptsOfAUser) latest.pop_back();
  }
  return undo;
}

void Ledger::Siblings::hold(const Resources& more) {
  if (overlap(held, more)) shared += without_quantities(more & held);
  held += more;
}

void Ledger::index_key(const Binding& binding) {
  by_id_hash_.insert({hash_of(binding.key.id), binding.grant});
}

void Ledger::unindex_key(const Binding& binding) {
  by_id_hash_.erase({hash_of(binding.key.id), binding.grant});
}

void Ledger::index(const Binding& binding) {
  Footprint& footprint = footprints_[binding.key.creator];
  ++footprint.bindings;
  footprint.variable_bytes += binding.variable_bytes();
  if (binding.drawn_from() != kNoGrant) children_[binding.drawn_from()].insert(binding.grant);
  if (binding.lifetime.expires && !binding.is_lingering()) {
    expiries_.emplace(*binding.lifetime.expires, binding.grant);
  }
  if (binding.is_suspended() && binding.allocation.memory > 0)
    suspended_with_memory_.insert(binding.grant);
  if (!holds_anything(binding)) return;
  Siblings& siblings = siblings_[binding.parent];
  siblings.holders.insert(binding.grant);
  siblings.hold(binding.allocation);
}

void Ledger::unindex(const Binding& binding) {
  Footprint& footprint = footprints_[binding.key.creator];
  footprint.variable_bytes -= binding.variable_bytes();
  if (--footprint.bindings == 0) footprints_.erase(binding.key.creator);
  if (const auto children = children_.find(binding.drawn_from()); children != children_.end()) {
    children->second.erase(binding.grant);
    if (children->second.empty()) children_.erase(children);
  }
  if (binding.lifetime.expires) expiries_.erase({*binding.lifetime.expires, binding.grant});
  if (binding.is_suspended()) suspended_with_memory_.erase(binding.grant);
  if (!holds_anything(binding)) return;

  const auto entry = siblings_.find(binding.parent);
  Siblings& siblings = entry->second;
  siblings.holders.erase(binding.grant);
  if (siblings.holders.empty()) {
    siblings_.erase(entry);
  } else if (overlap(siblings.shared, binding.allocation)) {
    siblings.held = siblings.shared = {};
    for (const GrantNumber holder : siblings.holders) siblings.hold(at(holder).allocation);
  } else {
    siblings.held -= binding.allocation;
  }
}

const Binding* Ledger::find(GrantNumber grant) const {
  return grant == kNoGrant ? nullptr : value_at(bindings_, grant);
}

const Binding* Ledger::find(const JobKey& key) const {
  for (const Binding* binding : with_id(key.id)) {
    if (binding->key == key && !binding->is_lingering()) return binding;
  }
  return nullptr;
}

std::vector<const Binding*> Ledger::with_id(std::string_view id) const {
  std::vector<const Binding*> found;
  const size_t hash = hash_of(id);
  for (auto entry = by_id_hash_.lower_bound({hash, 0});
       entry != by_id_hash_.end() && entry->hash == hash; ++entry) {
    if (const Binding& binding = at(entry->grant); binding.key.id == id) found.push_back(&binding);
  }
  return found;
}

Ledger::Footprint Ledger::footprint_of(uid_t creator) const {
  const Footprint* footprint = value_at(footprints_, creator);
  return footprint ? *footprint : Footprint{};
}

const Binding* Ledger::next_to_expire() const {
  return expiries_.empty() ? nullptr : &at(expiries_.begin()->second);
}

const Reservation* Ledger::find_reservation(GrantNumber grant) const {
  return value_at(reservations_, grant);
}

const Reservation* Ledger::find_reservation(const JobKey& key) const {
  for (const auto& [grant, reservation] : reservations_) {
    if (reservation.key == key) return &reservation;
  }
  return nullptr;
}

const Holding* Ledger::find_holding(GrantNumber grant) const {
  if (const Binding* binding = find(grant)) return binding;
  return find_reservation(grant);
}

const std::set<GrantNumber>& Ledger::children_of(GrantNumber grant) const {
  static const std::set<GrantNumber> none;
  const std::set<GrantNumber>* children = value_at(children_, grant);
  return children ? *children : none;
}

std::vector<GrantNumber> Ledger::descendants_of(GrantNumber grant) const {
  std::vector<GrantNumber> found(children_of(grant).begin(), children_of(grant).end());
  for (size_t i = 0; i < found.size(); ++i) {
    const std::set<GrantNumber>& children = children_of(found[i]);
    found.insert(found.end(), children.begin(), children.end());
  }
  return found;
}

bool Ledger::is_within(GrantNumber grant, GrantNumber ancestor) const {
  for (const Binding* binding = find(grant); binding; binding = find(binding->parent)) {
    if (binding->grant == ancestor) return true;
  }
  return false;
}

const Resources& Ledger::resources_below(GrantNumber parent) const {
  static const Resources none;
  const Siblings* siblings = value_at(siblings_, parent);
  return siblings ? siblings->held : none;
}

std::vector<const Binding*> Ledger::holders_below(GrantNumber parent) const {
  std::vector<const Binding*> holders;
  for (const GrantNumber grant : holding_below(parent)) holders.push_back(&at(grant));
  return holders;
}

std::span<const GrantNumber> Ledger::holding_below(GrantNumber parent) const {
  const Siblings* siblings = value_at(siblings_, parent);
  if (!siblings) return {};
  return {&*siblings->holders.begin(), siblings->holders.size()};
}

std::vector<const Binding*> Ledger::overlapping(const Binding& binding) const {
  const Siblings* siblings = value_at(siblings_, binding.parent);
  if (!siblings) return {};
  const bool is_holder = siblings->holders.contains(binding.grant);
  if (!overlap(is_holder ? siblings->shared : siblings->held, binding.allocation)) return {};
  std::vector<const Binding*> others = holders_below(binding.parent);
  std::erase_if(others, [&](const Binding* other) {
    return other->grant == binding.grant || !overlap(other->allocation, binding.allocation);
  });
  return others;
}

GrantNumber Ledger::grant_of_call(uid_t caller, CallId call) const {
  const std::deque<Receipt>* latest = call == 0 ? nullptr : value_at(receipts_, caller);
  if (!latest) return kNoGrant;
  const auto receipt = std::ranges::find(*latest, call, &Receipt::call);
  return receipt == latest->end() ? kNoGrant : receipt->grant;
}

}  // namespace bindd
