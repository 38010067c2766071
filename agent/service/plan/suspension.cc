// Plans for lending a job's CPUs out, and for getting CPUs back.
#include <algorithm>
#include <span>

#include "agent/service/admit/naming.h"
#include "agent/service/plan/plan.h"

namespace bindd {
namespace {

constexpr std::string_view kStaysPut = "the agent cannot move a job that binds itself (-binstance)";

std::vector<Binding> copy_tree(const Ledger& ledger, GrantNumber root) {
  std::vector<Binding> tree = {ledger.at(root)};
  for (const GrantNumber member : ledger.descendants_of(root)) tree.push_back(ledger.at(member));
  return tree;
}

OrRefusal<Allocation> allocate_again(Pool pool, const Binding& binding,
                                     Reason reason = Reason::kWanted) {
  pool.keep_to(binding.allocation);
  BINDD_ASSIGN(Allocation allocation, allocate(pool, *binding.spec, reason));
  keep_immovable(allocation, binding.allocation);
  return allocation;
}

Error cannot_resume(const Binding& binding, std::string_view why) {
  return {ErrorKind::kBusy, fmt::format("{} cannot resume: {}", name_of(binding), why)};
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
    for (const Binding* child : std::span(lingering.begin(), yielding.begin()))
      BINDD_TRY(carry_along(*child));
    for (const Binding* child : moving) BINDD_TRY(wake_with_children(*child));
    for (const Binding* child : yielding) BINDD_TRY(carry_along(*child));
    // The latest to be suspended is the latest borrower.
    std::ranges::stable_sort(lenders, std::greater(), &Binding::suspension);
    for (const Binding* child : lenders) {
      if (!wake_with_children(*child)) BINDD_TRY(carry_along(*child));
    }
    return Done{};
  }

  Result<> wake_with_children(const Binding& child) {
    BINDD_TRY(wake(child, tree_));
    return wake_children(child.grant);
  }

  bool has_own_cpus(const Binding& binding, const Ledger& rivals) const {
    return static_cast<bool>(Pool::of(binding, rivals, site_, now_).check_free({binding.cpus()}));
  }

  Result<> wake(Binding binding, const Ledger& rivals) {
    if (binding.unbound) BINDD_TRY(check_no_gpu_is_borrowed(binding, rivals));
    binding.state = BindingState::kActive;
    if (binding.walltime_ends) {
      binding.walltime_ends = *binding.walltime_ends + (now_ - binding.suspended_at);
    }
    Result<> found = find_room(binding, Pool::of(binding, rivals, site_, now_));
    if (!found && !rivals.reservations().empty()) {
      // The job has been admitted already, so only a reservation that has begun may keep it asleep.
      Binding brief = binding;
      brief.walltime_ends = now_ + 1;
      found = find_room(binding, Pool::of(brief, rivals, site_, now_));
    }
    if (!found) {
      // An unbound job runs all the same, unless the agent chose GPUs for it.
      if (!binding.unbound || (binding.cpus().empty() && !binding.allocation.slots.empty()))
        return cannot_resume(binding, found.error().message);
      if (!binding.cpus().empty())
        binding.unbound = {UnboundCause::kWouldBeRefused, found.error().message};
      binding.allocation = unplaced_allocation(binding, rivals);
    }
    tree_.apply({.put = {std::move(binding)}});
    return Done{};
  }

  // An unbound job's pool lets the job have what its scheduler gave it, whoever else has that. But
  // the scheduler does not know that the agent has lent a GPU out since.
  Result<> check_no_gpu_is_borrowed(const Binding& binding, const Ledger& rivals) const {
    if (binding.gpus().empty() || !binds_jobs(site_.config())) return Done{};
    for (const Binding* rival : rivals.holders_below(binding.parent)) {
      const Resources lent{.gpus = (rival->allocation & binding.allocation).gpus};
      if (is_nothing(lent) || rival->holds_given()) continue;
      return cannot_resume(
          binding, fmt::format("{} holds {}", name_of(*rival), describe(lent, site_.topology())));
    }
    return Done{};
  }

  static Result<> find_room(Binding& binding, const Pool& pool) {
    BINDD_TRY(pool.check_unheld(immovable(binding.allocation)));
    if (pool.check_free({binding.cpus()})) return Done{};
    // A job that had not been suspended would have kept CPUs that are now withheld.
    Result<> may_stay = pool.check_unheld({binding.cpus()});
    if (binding.binds_itself()) return std::move(may_stay).context(kStaysPut);
    OrRefusal<Allocation> allocation = allocate_again(pool, binding);
    if (!allocation) return may_stay ? may_stay : Error(allocation.error());
    binding.allocation = *std::move(allocation);
    return Done{};
  }

  // It stays as it is, suspended or lingering, but its processes must lie inside its parent: the
  // CPUs that the parent has left are about to be granted to others.
  Result<> carry_along(Binding binding) {
    Binding absent = binding;
    absent.state = BindingState::kSuspended;
    tree_.apply({.put = {std::move(absent)}});
    if (const CpuSet room = room_for(binding); !room.contains(binding.cpus())) {
      if (binding.binds_itself()) return cannot_resume(binding, kStaysPut);
      const Pool pool = Pool::of(binding, tree_, site_, now_);
      OrRefusal<Allocation> allocation = allocate_again(pool, binding, Reason::kUnwanted);
      binding.allocation = allocation ? *std::move(allocation) : any_part_of(room, binding);
    }
    const GrantNumber grant = binding.grant;
    tree_.apply({.put = {std::move(binding)}});
    for (const GrantNumber child : ledger_.children_of(grant))
      BINDD_TRY(carry_along(ledger_.at(child)));
    return Done{};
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
    Allocation part{immovable(binding.allocation) & tree_.at(binding.parent).allocation};
    int size = binding.cpus().size();
    for (const int cpu : cpus) {
      if (size-- > 0) part.cpus.insert(cpu);
    }
    if (!part.cpus.empty()) part.slots = {Resources(part)};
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
