#include "agent/ledger/ledger.h"

#include <algorithm>

namespace bindd {
namespace {

size_t hash_of(std::string_view id) { return std::hash<std::string_view>()(id); }

}  // namespace

void Ledger::skip_to_grant(GrantNumber grant) { next_grant_ = std::max(next_grant_, grant); }

const Binding& Ledger::put(Binding binding) {
  const GrantNumber grant = binding.grant;
  auto entry = grant < next_grant_ ? bindings_.find(grant) : bindings_.end();
  if (entry == bindings_.end()) {
    entry = bindings_.emplace_hint(entry, grant, std::move(binding));
  } else {
    unindex(entry->second);
    entry->second = std::move(binding);
  }
  skip_to_grant(grant + 1);
  index(entry->second);
  return entry->second;
}

void Ledger::drop(GrantNumber grant) {
  const auto entry = bindings_.find(grant);
  if (entry == bindings_.end()) return;
  unindex(entry->second);
  bindings_.erase(entry);
}

void Ledger::hold(Level& level, const CpuSet& cpus) {
  level.has_overlap |= level.held.intersects(cpus);
  level.held |= cpus;
}

void Ledger::index(const Binding& binding) {
  by_id_hash_.emplace(hash_of(binding.key.id), binding.grant);
  ++created_by_[binding.key.creator];
  if (binding.parent != kNoParent) children_[binding.parent].insert(binding.grant);
  if (binding.reservation) reservations_.insert(binding.grant);
  if (!binding.holds_cpus()) return;
  Level& level = levels_[level_below(binding.parent)];
  level.holders.insert(binding.grant);
  hold(level, binding.cpus);
}

void Ledger::unindex(const Binding& binding) {
  by_id_hash_.erase({hash_of(binding.key.id), binding.grant});
  if (--created_by_[binding.key.creator] == 0) created_by_.erase(binding.key.creator);
  if (const auto siblings = children_.find(binding.parent); siblings != children_.end()) {
    siblings->second.erase(binding.grant);
    if (siblings->second.empty()) children_.erase(siblings);
  }
  reservations_.erase(binding.grant);
  if (!binding.holds_cpus()) return;

  const auto entry = levels_.find(level_below(binding.parent));
  Level& level = entry->second;
  level.holders.erase(binding.grant);
  if (level.holders.empty()) {
    levels_.erase(entry);
  } else if (std::exchange(level.has_overlap, false)) {
    // Some of these CPUs may have a second holder.
    level.held = {};
    for (const GrantNumber holder : level.holders) hold(level, at(holder).cpus);
  } else {
    level.held -= binding.cpus;
  }
}

const Binding* Ledger::find(GrantNumber grant) const {
  const auto entry = bindings_.find(grant);
  return entry == bindings_.end() ? nullptr : &entry->second;
}

const Binding* Ledger::find(const JobKey& key) const {
  for (const Binding* binding : with_id(key.id)) {
    if (binding->key == key && !binding->ended) return binding;
  }
  return nullptr;
}

std::vector<const Binding*> Ledger::with_id(std::string_view id) const {
  std::vector<const Binding*> found;
  const size_t hash = hash_of(id);
  for (auto entry = by_id_hash_.lower_bound({hash, 0});
       entry != by_id_hash_.end() && entry->first == hash; ++entry) {
    if (const Binding& binding = at(entry->second); binding.key.id == id) found.push_back(&binding);
  }
  return found;
}

const std::set<GrantNumber>& Ledger::children_of(GrantNumber parent) const {
  static const std::set<GrantNumber> none;
  const auto entry = children_.find(parent);
  return entry == children_.end() ? none : entry->second;
}

std::vector<GrantNumber> Ledger::tree_of(GrantNumber grant) const {
  std::vector<GrantNumber> tree = {grant};
  for (size_t i = 0; i < tree.size(); ++i) {
    const std::set<GrantNumber>& children = children_of(tree[i]);
    tree.insert(tree.end(), children.begin(), children.end());
  }
  return tree;
}

bool Ledger::is_within(GrantNumber grant, GrantNumber ancestor) const {
  for (const Binding* binding = find(grant); binding; binding = find(binding->parent)) {
    if (binding->grant == ancestor) return true;
  }
  return false;
}

int Ledger::count_created_by(uid_t creator) const {
  const auto entry = created_by_.find(creator);
  return entry == created_by_.end() ? 0 : entry->second;
}

GrantNumber Ledger::level_below(GrantNumber parent) const {
  return parent == kNoParent || at(parent).reservation ? kNoParent : parent;
}

const CpuSet& Ledger::held_on(GrantNumber level) const {
  static const CpuSet none;
  const auto entry = levels_.find(level);
  return entry == levels_.end() ? none : entry->second.held;
}

bool Ledger::has_overlap_on(GrantNumber level) const {
  const auto entry = levels_.find(level);
  return entry != levels_.end() && entry->second.has_overlap;
}

std::vector<const Binding*> Ledger::holders_on(GrantNumber level) const {
  std::vector<const Binding*> holders;
  if (const auto entry = levels_.find(level); entry != levels_.end()) {
    for (const GrantNumber grant : entry->second.holders) holders.push_back(&at(grant));
  }
  return holders;
}

}  // namespace bindd
