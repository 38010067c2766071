// Plans for lending a job's CPUs out, and for getting CPUs back.
#include <algorithm>
#include <span>

#include "agent/placement/devices/locality.h"
#include "agent/service/admit/naming.h"
#include "agent/service/plan/plan.h"

namespace bindd {
namespace {

std::vector<Binding> copy_tree(const Ledger& ledger, GrantNumber root) {
  std::vector<Binding> tree = {ledger.at(root)};
  for (const GrantNumber member : ledger.descendants_of(root)) tree.push_back(ledger.at(member));
  return tree;
}

// A process keeps the GPUs that it started with, so only its CPUs can move.
OrRefusal<Allocation> allocate_again(Pool pool, const Binding& binding,
                                     Reason reason = Reason::kWanted) {
  pool.keep_to_gpus(binding.gpus());
  BINDD_ASSIGN(Allocation allocation, allocate(pool, *binding.spec, reason));
  allocation.gpus = binding.gpus();
  const std::vector<Resources>& before = binding.allocation.slots;
  for (size_t slot = 0; slot < allocation.slots.size(); ++slot) {
    allocation.slots[slot].gpus = slot < before.size() ? before[slot].gpus : binding.gpus();
  }
  return allocation;
}

// Gives a suspended tree CPUs again. Its root competes in the ledger, and the descendants in a
// copy of the tree, where none holds anything until it has been given its place.
class TreeWaker {
 public:
  TreeWaker(const Ledger& ledger, const Site& site, Moment now)
      : ledger_(ledger), site_(site), now_(now) {}

  Result<std::vector<Binding>> wake_tree(GrantNumber grant) {
    std::vector<Binding> asleep = copy_tree(ledger_, grant);
    for (Binding& member : asleep) member.state = BindingState::kSuspended;
    tree_.apply({.put = std::move(asleep)});
    BINDD_TRY(wake(ledger_.at(grant), ledger_));
    BINDD_TRY(wake_children(grant));
    return copy_tree(tree_, grant);
  }

 private:
  Result<> wake_children(GrantNumber parent) {
    std::vector<const Binding*> needed;
    std::vector<const Binding*> lingering;
    std::vector<const Binding*> lenders;  // suspended by calls of their own
    for (const GrantNumber grant : ledger_.children_of(parent)) {
      const Binding& child = ledger_.at(grant);
      (child.is_lingering()                      ? lingering
       : child.state == BindingState::kSuspended ? lenders
                                                 : needed)
          .push_back(&child);
    }
    // Those that can stay where they are go first, so that a sibling that must move cannot take
    // their place. One that lingers beside its borrower lets the borrower choose.
    const auto moving = std::ranges::stable_partition(
        needed, [&](const Binding* child) { return has_own_cpus(*child, tree_); });
    const auto yielding = std::ranges::stable_partition(lingering, [&](const Binding* child) {
      return has_own_cpus(*child, tree_) && std::ranges::none_of(needed, [&](const Binding* other) {
               return other->cpus().intersects(child->cpus());
             });
    });
    for (const Binding* child : std::span(needed.begin(), moving.begin()))
      BINDD_TRY(wake_with_children(*child));
    for (const Binding* child : std::span(lingering.begin(), yielding.begin())) carry_along(*child);
    for (const Binding* child : moving) BINDD_TRY(wake_with_children(*child));
    for (const Binding* child : yielding) carry_along(*child);
    // The latest to be suspended is the latest borrower.
    std::ranges::stable_sort(lenders, std::greater(), [](const Binding* child) {
      return std::pair(child->suspension, child->suspended_at.since_boot);
    });
    for (const Binding* child : lenders) {
      if (!wake_with_children(*child)) carry_along(*child);
    }
    return Done{};
  }

  Result<> wake_with_children(const Binding& child) {
    BINDD_TRY(wake(child, tree_));
    return wake_children(child.grant);
  }

  bool has_own_cpus(const Binding& binding, const Ledger& rivals) const {
    return static_cast<bool>(
        Pool::of(binding, rivals, site_, now_).check_free(binding.cpus(), binding.asked()));
  }

  Result<> wake(Binding binding, const Ledger& rivals) {
    if (binding.walltime_ends) {
      binding.walltime_ends = *binding.walltime_ends + (now_ - binding.suspended_at);
    }
    const Pool pool = Pool::of(binding, rivals, site_, now_);
    if (const Result<> free = pool.check_gpus_unheld(gpu_numbers(site_.topology(), binding.gpus()));
        !free) {
      BINDD_TRY(do_without(binding, free.error()));
    } else if (!has_own_cpus(binding, rivals)) {
      BINDD_TRY(find_room(binding, pool));
    }
    binding.state = BindingState::kActive;
    tree_.apply({.put = {std::move(binding)}});
    return Done{};
  }

  static Result<> find_room(Binding& binding, const Pool& pool) {
    OrRefusal<Allocation> allocation = allocate_again(pool, binding);
    if (allocation) {
      binding.allocation = *std::move(allocation);
    } else if (pool.check_unheld(binding.cpus(), binding.asked())) {
      // A job that had not been suspended would have kept CPUs that are now withheld.
    } else {
      return do_without(binding, allocation.error());
    }
    return Done{};
  }

  // Only a job that is merely observed can.
  static Result<> do_without(Binding& binding, const Error& lack) {
    if (!binding.unbound) {
      return Error{ErrorKind::kBusy,
                   fmt::format("{} cannot resume: {}", name_of(binding), lack.message)};
    }
    binding.unbound = {UnboundCause::kWouldBeRefused, lack.message};
    binding.allocation = {};
    return Done{};
  }

  // It stays as it is, suspended or lingering, but its processes must lie inside its parent: the
  // CPUs that the parent has left are about to be granted to others.
  void carry_along(Binding binding) {
    Binding absent = binding;
    absent.state = BindingState::kSuspended;
    tree_.apply({.put = {std::move(absent)}});
    if (const CpuSet room = room_for(binding); !room.contains(binding.cpus())) {
      const Pool pool = Pool::of(binding, tree_, site_, now_);
      OrRefusal<Allocation> allocation = allocate_again(pool, binding, Reason::kUnwanted);
      binding.allocation = allocation ? *std::move(allocation) : any_part_of(room, binding);
    }
    const GrantNumber grant = binding.grant;
    tree_.apply({.put = {std::move(binding)}});
    for (const GrantNumber child : ledger_.children_of(grant)) carry_along(ledger_.at(child));
  }

  // One that lingers holds its CPUs, so it may share them only with those that it did before.
  CpuSet room_for(const Binding& binding) const {
    const CpuSet& parents = tree_.at(binding.parent).cpus();
    if (!binding.is_lingering()) return parents;
    CpuSet room = parents;
    for (const Binding* sibling : tree_.holders_below(binding.parent)) {
      if (!ledger_.at(sibling->grant).cpus().intersects(binding.cpus())) room -= sibling->cpus();
    }
    return room.empty() ? parents : room;
  }

  Allocation any_part_of(const CpuSet& cpus, const Binding& binding) const {
    Allocation part{{.gpus = in_common(binding.gpus(), tree_.at(binding.parent).gpus())}};
    int size = binding.cpus().size();
    for (const int cpu : cpus) {
      if (size-- > 0) part.cpus.insert(cpu);
    }
    if (!part.cpus.empty()) part.slots = {{.cpus = part.cpus, .gpus = part.gpus}};
    add_memory(site_.topology(), part);
    return part;
  }

  const Ledger& ledger_;
  const Site& site_;
  Moment now_;
  Ledger tree_;
};

}  // namespace

OrRefusal<Plan> plan(const Ledger& ledger, const Site& /*site*/, Suspension spec, Moment now) {
  if (ledger.at(spec.grant).is_suspended()) return Plan{};
  std::vector<Binding> tree = copy_tree(ledger, spec.grant);
  std::erase_if(tree, [](const Binding& member) { return member.state != BindingState::kActive; });
  for (Binding& member : tree) {
    member.state =
        member.grant == spec.grant ? BindingState::kSuspended : BindingState::kSuspendedWithParent;
    member.suspended_at = now;
    member.suspension = ledger.next_suspension();
  }
  return Plan{.change = {.put = std::move(tree)},
              .events = {{Event::Kind::kSuspended, spec.grant}}};
}

OrRefusal<Plan> plan(const Ledger& ledger, const Site& site, Resumption spec, Moment now) {
  const Binding& root = ledger.at(spec.grant);
  if (!root.is_suspended()) return Plan{};
  if (const Binding* parent = ledger.find(root.parent); parent && parent->is_suspended()) {
    return Error{ErrorKind::kBusy, fmt::format("its parent, {}, is suspended", name_of(*parent))};
  }
  BINDD_ASSIGN(std::vector<Binding> tree, TreeWaker(ledger, site, now).wake_tree(spec.grant));
  for (Binding& member : tree) member.carry_held_time(ledger.at(member.grant), now);
  return Plan{.change = {.put = std::move(tree)}, .events = {{Event::Kind::kResumed, spec.grant}}};
}

}  // namespace bindd
