#include "agent/service/suspension.h"

#include <tuple>

#include "agent/base/text.h"
#include "agent/service/choice.h"
#include "agent/service/naming.h"

namespace bindd {
namespace {

std::vector<Binding> copy_tree(const Ledger& ledger, GrantNumber grant) {
  std::vector<Binding> tree;
  for (const GrantNumber member : ledger.tree_of(grant)) tree.push_back(ledger.at(member));
  return tree;
}

// Gives a suspended tree CPUs again, on a copy of the ledger.
class Resumption {
 public:
  Resumption(const Site& site, Ledger& plan, const Binding& root, Now now)
      : site_(site), plan_(plan), suspended_at_(*root.suspended_at), now_(now) {}

  Result<> wake_with_descendants(const std::set<GrantNumber>& siblings) {
    std::vector<GrantNumber> needed;
    std::vector<GrantNumber> earlier;  // suspended on their own, so their CPUs may be lent out
    for (const GrantNumber grant : siblings) {
      const std::optional<Milliseconds> since = plan_.at(grant).suspended_at;
      if (since) (*since < suspended_at_ ? earlier : needed).push_back(grant);
    }
    BINDD_TRY(wake_all(needed));
    for (const GrantNumber grant : earlier) std::ignore = wake_all({grant});
    for (const GrantNumber grant : siblings) {
      if (plan_.at(grant).suspended_at) continue;
      BINDD_TRY(wake_with_descendants(std::set(plan_.children_of(grant))));
    }
    return Done{};
  }

 private:
  // Those whose own CPUs are free go first, so that a sibling that must move cannot take them.
  Result<> wake_all(const std::vector<GrantNumber>& siblings) {
    std::vector<Binding> displaced;
    for (const GrantNumber grant : siblings) {
      Binding binding = plan_.at(grant);
      if (binding.walltime_ends) *binding.walltime_ends += now_.wall - *binding.suspended_at;
      binding.suspended_at.reset();
      if (arena_of(binding).check_free(binding, binding.cpus)) {
        plan_.put(std::move(binding));
      } else {
        displaced.push_back(std::move(binding));
      }
    }
    for (Binding& binding : displaced) {
      BINDD_TRY(find_room(binding));
      plan_.put(std::move(binding));
    }
    return Done{};
  }

  Result<> find_room(Binding& binding) const {
    Stage ignored{};
    const Arena arena = arena_of(binding);
    const Result<> chosen = choose_cpus(arena, site_.config(), binding, ignored);
    // A job that had not been suspended would have kept CPUs that are now withheld.
    if (chosen || arena.check_unheld(binding, binding.cpus)) return Done{};
    if (binding.unbound.empty()) {
      return Error{ErrorKind::kBusy,
                   fmt::format("{} cannot resume: {}", name_of(binding), chosen.error().message)};
    }
    binding.unbound = fmt::format("{}{}", kWouldBeRefused, chosen.error().message);
    binding.cpus = {};
    binding.slots.clear();
    return Done{};
  }

  Arena arena_of(const Binding& binding) const {
    return Arena::for_job(site_, plan_, binding, now_.wall);
  }

  const Site& site_;
  Ledger& plan_;
  Milliseconds suspended_at_;
  Now now_;
};

// Only a move can fail. For the rest, this renews the note that outlasts a damaged journal.
Result<> move_tree(Keeper& keeper, const std::vector<Binding>& from) {
  for (const Binding& old : from) {
    Result<> enforced = keeper.enforce(old.grant);
    if (!enforced && keeper.ledger().at(old.grant).cpus != old.cpus) return enforced;
  }
  return Done{};
}

}  // namespace

Result<> suspend(Keeper& keeper, GrantNumber grant, Now now) {
  const Binding& root = keeper.ledger().at(grant);
  if (root.reservation) return invalid(name_of(root) + " cannot be suspended; release cancels it");
  if (root.suspended_at) return Done{};
  std::vector<Binding> tree = copy_tree(keeper.ledger(), grant);
  for (Binding& binding : tree) binding.suspended_at = binding.suspended_at.value_or(now.wall);
  BINDD_TRY(keeper.replace(tree));
  BINDD_TRY(move_tree(keeper, tree));
  keeper.log(Severity::kInfo, "suspended " + log_fields(root));
  return Done{};
}

Result<> resume(const Site& site, Keeper& keeper, GrantNumber grant, Now now) {
  const Binding& root = keeper.ledger().at(grant);
  if (!root.suspended_at) return Done{};
  if (const Binding* parent = keeper.ledger().find(root.parent); parent && parent->suspended_at) {
    return Error{ErrorKind::kBusy, fmt::format("its parent, {}, is suspended", name_of(*parent))};
  }

  const std::vector<Binding> before = copy_tree(keeper.ledger(), grant);
  Ledger plan = keeper.ledger();
  BINDD_TRY(Resumption(site, plan, root, now).wake_with_descendants({grant}));
  const std::vector<Binding> after = copy_tree(plan, grant);
  BINDD_TRY(keeper.replace(after));
  if (const Result<> moved = move_tree(keeper, before); !moved) {
    if (keeper.replace(before)) (void)move_tree(keeper, after);
    return moved.error();
  }
  keeper.log(Severity::kInfo, "resumed " + log_fields(root));
  return Done{};
}

}  // namespace bindd
