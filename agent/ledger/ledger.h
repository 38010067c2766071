// Who holds what. Bindings form a forest, and each one competes for CPUs only with those on its
// *level*: the children of one parent, or all that draw from the host itself. A reservation's jobs
// are on the host's level, since a job that overruns into a reservation must keep them out.
#pragma once

#include <boost/container/flat_map.hpp>
#include <boost/container/flat_set.hpp>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent/ledger/binding.h"

namespace bindd {

class Ledger {
 public:
  using Bindings = std::map<GrantNumber, Binding>;

  GrantNumber next_grant() const { return next_grant_; }
  void skip_to_grant(GrantNumber grant);

  // Adds the binding, or replaces the one with its grant number. Its parent must be here.
  const Binding& put(Binding binding);
  // It must have no children left.
  void drop(GrantNumber grant);

  // In order of granting, so parents come before their children.
  const Bindings& bindings() const { return bindings_; }
  const Binding* find(GrantNumber grant) const;
  const Binding& at(GrantNumber grant) const { return bindings_.at(grant); }
  // The one with this key that has not ended.
  const Binding* find(const JobKey& key) const;
  // Lingering ones too, oldest first.
  std::vector<const Binding*> with_id(std::string_view id) const;
  const std::set<GrantNumber>& children_of(GrantNumber parent) const;
  // The binding and its descendants, parents first.
  std::vector<GrantNumber> tree_of(GrantNumber grant) const;
  bool is_within(GrantNumber grant, GrantNumber ancestor) const;
  const std::set<GrantNumber>& reservations() const { return reservations_; }
  int count_created_by(uid_t creator) const;

  // The level of this parent's children: itself, or kNoParent for the host's.
  GrantNumber level_below(GrantNumber parent) const;
  const CpuSet& held_on(GrantNumber level) const;
  bool has_overlap_on(GrantNumber level) const;
  std::vector<const Binding*> holders_on(GrantNumber level) const;

 private:
  struct Level {
    CpuSet held;
    boost::container::flat_set<GrantNumber> holders;
    bool has_overlap = false;
  };

  void index(const Binding& binding);
  void unindex(const Binding& binding);
  void hold(Level& level, const CpuSet& cpus);

  GrantNumber next_grant_ = 1;
  Bindings bindings_;
  // What every grant touches is flat: a simulated cluster's ledgers do not fit in a CPU's cache.
  boost::container::flat_set<std::pair<size_t, GrantNumber>> by_id_hash_;
  boost::container::flat_map<uid_t, int> created_by_;
  std::map<GrantNumber, Level> levels_;
  std::map<GrantNumber, std::set<GrantNumber>> children_;
  std::set<GrantNumber> reservations_;
};

}  // namespace bindd
