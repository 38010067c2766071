#include "agent/placement/strategy/tight_solver.h"

#include <algorithm>
#include <functional>

#include "agent/placement/strategy/tight_branches.h"

namespace bindd {
namespace {

// One number of units from one domain.
struct Option {
  Cost cost;
  int order;  // among its plan's options, the lower has the earlier units
};

struct Plan {
  Branch branch;
  Range counts;         // the numbers of units that it has options for
  size_t first_option;  // an index into Solver::options_
  // These children give their first offers, as many as are still wanted.
  std::vector<Branch> settled;
  // None where they are settled, or where the domain's first offers are always the best.
  std::vector<Plan> children;
  // For each child, and each number wanted of it and the later ones together, that child's share.
  std::vector<uint16_t> shares;
  std::vector<int> rows;  // where each child's shares would have the number 0

  int share(size_t child, int wanted) const { return shares[rows[child] + wanted]; }
};

class Solver {
 public:
  Solver(const Catalog& catalog, const Tariff& tariff)
      : catalog_(catalog), domains_(catalog.view().domains()), tariff_(tariff) {
    options_.reserve(12);
  }

  std::vector<int> solve(std::span<const int> offers, int count) {
    const Plan root = plan({0, offers}, {count, count + 1});
    std::vector<int> chosen;
    chosen.reserve(count);
    if (option(root, count).cost.possible()) collect(root, count, chosen);
    return chosen;
  }

 private:
  const Option& option(const Plan& plan, int count) const {
    return options_[plan.first_option + count - plan.counts.first];
  }

  Plan plan(const Branch& branch, Range counts) {
    const int first = catalog_[branch.offers.front()].domain;
    if (first == branch.domain)
      return plan_first_offers(branch, counts, tariff_.of_contents(first));
    const bool one_home = catalog_.share_a_home(branch.offers.front(), branch.offers.back());
    const Domain& domain = domains_[branch.domain];
    const bool like_units = catalog_.view().unit_level() != kThread && domains_[first].is_core();
    if (one_home && domain.flat && like_units) {
      return plan_first_offers(branch, counts, tariff_.of_domain(first, 1, 1));
    }

    std::vector<Branch> children = branches_of(catalog_, branch);
    if (one_home && domain.even && like_units && counts.size() == 1 && tariff_.is_for_one_slot() &&
        keep_best_by_size(children, counts.first)) {
      return plan_by_size(branch, std::move(children), counts.first);
    }

    const auto suffices = [&](const Branch& child) { return child.size() >= counts.first; };
    if (one_home && domain.layered && counts.size() == 1 &&
        std::ranges::any_of(children, suffices)) {
      std::erase_if(children, std::not_fn(suffices));
      return plan_in_one_child(branch, children, counts);
    }

    Plan whole{branch, counts};
    const Support support(children, counts, domain.layered);
    whole.children.reserve(children.size());
    for (const Branch& child : children) {
      const int others = one_home ? support.beside(child) : 0;
      const Range shares{std::max(counts.first - others, 1),
                         std::min(counts.end, child.size() + 1)};
      if (!shares.empty()) whole.children.push_back(plan(child, shares));
    }
    combine(whole);
    return whole;
  }

  // For a domain whose offers each add the same cost.
  Plan plan_first_offers(const Branch& branch, Range counts, const Cost& each) {
    Plan simple{branch, counts, options_.size()};
    Cost offers = each * counts.first;
    for (int count = counts.first; count < counts.end; ++count, offers = offers + each) {
      options_.push_back({offers + tariff_.of_domain(branch.domain, branch.size(), count), -count});
    }
    return simple;
  }

  // Any of these children is cheaper than two, so there is nothing to combine.
  Plan plan_in_one_child(const Branch& branch, std::span<const Branch> children, Range counts) {
    Plan best = plan(children.front(), counts);
    for (const Branch& child : children.subspan(1)) {
      Plan other = plan(child, counts);
      if (options_[other.first_option].cost < options_[best.first_option].cost)
        best = std::move(other);
    }
    Cost& cost = options_[best.first_option].cost;
    cost = cost + tariff_.of_domain(branch.domain, branch.size(), counts.first);
    return best;
  }

  // For the children that keep_best_by_size() chose. However they share, the cost is the same.
  Plan plan_by_size(const Branch& branch, std::vector<Branch> children, int count) {
    Cost cost = tariff_.of_domain(branch.domain, branch.size(), count) +
                tariff_.of_domain(catalog_[branch.offers.front()].domain, 1, 1) * count;
    for (int wanted = count; const Branch& child : children) {
      cost = cost + tariff_.of_domain(child.domain, child.size(), std::min(wanted, child.size()));
      wanted -= child.size();
    }
    options_.push_back({cost, 0});
    return {branch, {count, count + 1}, options_.size() - 1, std::move(children)};
  }

  // Adds the children from the last to the first, so that a tie can go to the earlier child.
  void combine(Plan& plan) {
    int earlier = 0;  // the most that the children still to come can give
    for (const Plan& child : plan.children) earlier += child.counts.end - 1;
    best_.assign(plan.counts.end, Cost::impossible());
    best_[0] = {};
    plan.rows.resize(plan.children.size());
    Range reached{0, 1};
    for (size_t i = plan.children.size(); i-- > 0;) {
      const Plan& child = plan.children[i];
      earlier -= child.counts.end - 1;
      const Range useful{std::max(plan.counts.first - earlier, 0),
                         std::min(reached.end + child.counts.end - 1, plan.counts.end)};
      plan.rows[i] = static_cast<int>(plan.shares.size()) - useful.first;
      plan.shares.resize(plan.shares.size() + std::max(useful.size(), 0));
      add_child(plan, i, reached, useful);
      reached = useful;
    }
    publish(plan);
  }

  void add_child(Plan& plan, size_t i, Range reached, Range useful) {
    const Plan& child = plan.children[i];
    const int row = plan.rows[i];
    for (int had = std::min(reached.end, useful.end - child.counts.first) - 1; had >= reached.first;
         --had) {
      const Cost& before = best_[had];
      if (!before.possible()) continue;
      const int end = std::min(child.counts.end, useful.end - had);
      for (int share = std::max(child.counts.first, useful.first - had); share < end; ++share) {
        const Option& added = option(child, share);
        Cost& best = best_[had + share];
        if (!added.cost.possible() || before.touched + added.cost.touched > best.touched) continue;
        const Cost cost = before + added.cost;
        uint16_t& kept = plan.shares[row + had + share];
        const auto versus = cost <=> best;
        if (versus < 0 || (versus == 0 && (kept == 0 || added.order < option(child, kept).order))) {
          best = cost;
          kept = share;
        }
      }
    }
  }

  // Turns best_ into the plan's options.
  void publish(Plan& plan) {
    plan.first_option = options_.size();
    std::vector<int> counts;
    for (int count = plan.counts.first; count < plan.counts.end; ++count) {
      const Cost own = tariff_.of_domain(plan.branch.domain, plan.branch.size(), count);
      options_.push_back({best_[count].possible() ? best_[count] + own : best_[count], 0});
      if (best_[count].possible() && plan.counts.size() > 1) counts.push_back(count);
    }
    std::sort(counts.begin(), counts.end(), [&](int a, int b) { return is_earlier(plan, a, b); });
    for (int order = 0; const int count : counts) {
      options_[plan.first_option + count - plan.counts.first].order = order++;
    }
  }

  // Whether the first unit that only one of two options takes belongs to the former.
  bool is_earlier(const Plan& plan, int former, int latter) const {
    for (size_t i = 0; former != latter; ++i) {
      const int ours = plan.share(i, former);
      const int theirs = plan.share(i, latter);
      if (ours != theirs) {
        if (ours == 0 || theirs == 0) return theirs == 0;
        return option(plan.children[i], ours).order < option(plan.children[i], theirs).order;
      }
      former -= ours;
      latter -= theirs;
    }
    return false;
  }

  static void collect(const Plan& plan, int count, std::vector<int>& chosen) {
    const auto take_first = [&](const Branch& branch) {
      const std::span<const int> taken = branch.offers.first(std::min(count, branch.size()));
      chosen.insert(chosen.end(), taken.begin(), taken.end());
      count -= std::ssize(taken);
    };
    for (const Branch& child : plan.settled) take_first(child);
    if (plan.children.empty()) return take_first(plan.branch);
    for (size_t i = 0; count > 0; ++i) {
      const int share = plan.share(i, count);
      if (share > 0) collect(plan.children[i], share, chosen);
      count -= share;
    }
  }

  const Catalog& catalog_;
  std::span<const Domain> domains_;
  const Tariff& tariff_;
  std::vector<Option> options_;  // of all plans
  std::vector<Cost> best_;       // by count, from the children combined so far
};

}  // namespace

std::vector<int> cheapest_offers(const Catalog& catalog, const Tariff& tariff,
                                 std::span<const int> offers, int count) {
  if (std::ssize(offers) < count) return {};
  return Solver(catalog, tariff).solve(offers, count);
}

}  // namespace bindd
