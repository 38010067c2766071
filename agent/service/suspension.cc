#include "agent/service/suspension.h"

#include "agent/model/text.h"
#include "agent/service/choice.h"
#include "agent/service/naming.h"

namespace bindd {
namespace {

std::vector<Binding> copy_tree(const Ledger& ledger, GrantNumber grant) {
  std::vector<Binding> tree;
  for (const GrantNumber member : ledger.tree_of(grant)) tree.push_back(ledger.at(member));
  return tree;
}

// Gives the tree CPUs again, on a copy of the ledger. Bindings whose own CPUs are free go first,
// so that a sibling that must move cannot take them.
Result<> plan_resumption(const Site& site, Ledger& ledger, const std::vector<GrantNumber>& siblings,
                         Now now) {
  std::vector<Binding> displaced;
  const auto wake = [&](Binding binding) {
    binding.suspended_at.reset();
    ledger.put(std::move(binding));
  };
  for (const GrantNumber grant : siblings) {
    Binding binding = ledger.at(grant);
    if (!binding.suspended_at) continue;
    if (binding.walltime_ends) *binding.walltime_ends += now.wall - *binding.suspended_at;
    if (Arena::for_job(site, ledger, binding, now.wall).check_free(binding, binding.cpus)) {
      wake(std::move(binding));
    } else {
      displaced.push_back(std::move(binding));
    }
  }
  for (Binding& binding : displaced) {
    Stage ignored{};
    const Arena arena = Arena::for_job(site, ledger, binding, now.wall);
    if (const Result<> chosen = choose_cpus(arena, site.config(), binding, ignored); !chosen) {
      return Error{ErrorKind::kBusy,
                   concat(name_of(binding), " cannot resume: ", chosen.error().message)};
    }
    wake(std::move(binding));
  }
  for (const GrantNumber grant : siblings) {
    const std::set<GrantNumber>& children = ledger.children_of(grant);
    BINDD_TRY(plan_resumption(site, ledger, {children.begin(), children.end()}, now));
  }
  return Done{};
}

Result<> move_tree(Keeper& keeper, const std::vector<Binding>& from) {
  for (const Binding& old : from) {
    if (keeper.ledger().at(old.grant).cpus == old.cpus) continue;
    BINDD_TRY(keeper.enforce(old.grant));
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
  BINDD_TRY(keeper.replace(std::move(tree)));
  keeper.log(Severity::kInfo, "suspended " + log_fields(root));
  return Done{};
}

Result<> resume(const Site& site, Keeper& keeper, GrantNumber grant, Now now) {
  const Binding& root = keeper.ledger().at(grant);
  if (!root.suspended_at) return Done{};
  if (const Binding* parent = keeper.ledger().find(root.parent); parent && parent->suspended_at) {
    return Error{ErrorKind::kBusy, concat("its parent, ", name_of(*parent), ", is suspended")};
  }

  const std::vector<Binding> before = copy_tree(keeper.ledger(), grant);
  Ledger plan = keeper.ledger();
  BINDD_TRY(plan_resumption(site, plan, {grant}, now));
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
