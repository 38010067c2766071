#include "agent/placement/sizing.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "agent/base/arithmetic.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/placement/explain/wording.h"
#include "agent/placement/place.h"

namespace bindd {
namespace {

Request for_tasks(Request request, int64_t tasks, const JobDemand& demand) {
  if (demand.has_slot_per_task) request.slots = std::clamp<int64_t>(tasks, 1, kMaxSlots);
  return request;
}

std::string why_never(const Need& need, std::span<const HostGroup> groups) {
  for (const auto& [measure, least] : need.terms) {
    int64_t most = 0;
    for (const HostGroup& group : groups) most = std::max(most, group.idle->count(measure));
    if (most >= least) continue;
    const Level level = level_of(measure.unit.level);
    const bool is_efficient = measure.unit.kind == CoreKind::kEfficiency;
    return fmt::format(
        "the request needs {} {}{}{}{} in one {}, and the most that a host has is {}", least,
        is_efficient && level <= kCore ? "efficiency " : "", level_name(level),
        by_count(least, "", "s"), is_efficient && level > kCore ? " of efficiency cores" : "",
        measure.within == 0 ? "host" : level_name(level_of(measure.within)), most);
  }
  return "no host has all that the request needs";
}

// A group of hosts that could grant the request.
struct Candidate {
  size_t index;
  const HostGroup* group;
  int64_t cpus_per_part;

  int64_t parts_per_host(int64_t cpus) const {
    return group->idle->all_cpus() * group->cpus_per_core / cpus;
  }
};

int64_t cpus_per_part(const Request& request, const HostGroup& group, const JobDemand& demand) {
  const Request part = for_tasks(request, demand.tasks_per_part, demand);
  const int64_t cpus = group.idle->cpus_for(part.unit, units_needed(part), group.cpus_per_core);
  const bool grows_with_tasks = demand.has_slot_per_task && !request.per_host;
  return grows_with_tasks ? cpus : divide_up(cpus, demand.parts_on_emptiest_host);
}

// How many hosts are left to a job that is counted `cpus` for each part. It is 0 if they are too
// few.
int64_t hosts_left(int64_t cpus, std::span<const Candidate> candidates, const JobDemand& demand,
                   int64_t all_hosts, int64_t all_listed) {
  int64_t hosts = 0;
  int64_t listed = 0;
  int64_t parts = 0;
  for (const Candidate& candidate : candidates) {
    const int64_t room = candidate.parts_per_host(cpus);
    if (candidate.cpus_per_part > cpus || room < demand.parts_on_fullest_host) continue;
    hosts += candidate.group->hosts;
    listed += candidate.group->listed;
    parts += candidate.group->hosts * room;
  }
  const bool is_enough = hosts >= std::min<int64_t>(demand.fewest_hosts, all_hosts) &&
                         listed >= std::min<int64_t>(demand.most_hosts, all_listed) &&
                         parts >= demand.parts;
  return !is_enough ? 0 : all_listed >= demand.fewest_hosts ? listed : hosts;
}

// If an L3 cache has 8 cores on most hosts and 16 on a few, a count of 16 suits them all. If the
// small hosts have no room for 16, the job asks for 8, and must avoid the hosts with 16.
Sizing choose_count(std::vector<Candidate> candidates, const JobDemand& demand) {
  std::ranges::stable_sort(candidates, {}, &Candidate::cpus_per_part);
  const int64_t largest = candidates.back().cpus_per_part;
  int64_t hosts = 0;
  int64_t listed = 0;
  for (const Candidate& candidate : candidates) {
    hosts += candidate.group->hosts;
    listed += candidate.group->listed;
  }
  const bool has_room = hosts_left(largest, candidates, demand, hosts, listed) > 0;
  if (largest == demand.own_cpus || (has_room && !demand.chooses_hosts)) return {largest};

  Sizing best{largest};
  int64_t most = 0;
  int64_t tried = 0;
  for (const Candidate& candidate : candidates) {
    const int64_t cpus = candidate.cpus_per_part;
    if (demand.chooses_hosts && std::exchange(tried, cpus) == cpus) continue;
    const std::span<const Candidate> allowed =
        demand.chooses_hosts ? std::span<const Candidate>(candidates) : std::span(&candidate, 1);
    const int64_t left = hosts_left(cpus, allowed, demand, hosts, listed);
    if (left <= most) continue;
    most = left;
    best = {cpus};
    if (!demand.chooses_hosts) best.only_group = candidate.index;
  }
  if (most > 0 || !demand.chooses_hosts) return best;
  return {.cpus = candidates.front().cpus_per_part, .takes_whole_hosts = true};
}

// The scheduler divides the tasks later, so a host must suit as many as it may get. But more than
// the smallest host has would keep the job from hosts that it may need.
Need need_of_any_host(const Request& request, std::span<const Candidate> candidates,
                      const JobDemand& demand) {
  int64_t tasks = demand.most_tasks_on_a_host;
  for (const Candidate& candidate : candidates) {
    tasks =
        std::min(tasks, candidate.group->idle->count({request.unit}) / std::max(request.amount, 1));
  }
  const Need most = need_of(for_tasks(request, std::max<int64_t>(tasks, request.slots), demand));
  const auto is_met = [&](const Candidate& candidate) {
    return candidate.group->idle->meets(most);
  };
  return std::ranges::all_of(candidates, is_met) ? most : need_of(request);
}

}  // namespace

IdleHost IdleHost::of(const Occupancy& occupancy, bool counts_threads) {
  IdleHost host;
  for (const FitMeasure measure : all_measures()) {
    const UnitSize size = measure.within == 0 ? largest_unit(occupancy, measure.unit) : UnitSize();
    host.rows_[to_string(measure)] = {count_available(occupancy, measure),
                                      counts_threads ? size.threads : size.cores};
  }
  return host;
}

Result<IdleHost> IdleHost::parse(std::string_view text) {
  IdleHost host;
  for (const std::string_view term : split(text, '/')) {
    const std::vector<std::string_view> sides = split(term, '=');
    const std::vector<std::string_view> numbers = split(sides.back(), 'x');
    if (sides.size() != 2 || numbers.size() != 2) {
      return invalid(fmt::format("{} is not MEASURE=COUNTxCPUS", quote(term)));
    }
    Row& row = host.rows_[std::string(trim(sides[0]))];
    BINDD_ASSIGN(row.count, parse_integer(numbers[0], 0, kMaxThreads));
    BINDD_ASSIGN(row.cpus, parse_integer(numbers[1], 0, kMaxThreads));
  }
  return host;
}

IdleHost::Row IdleHost::row(FitMeasure measure) const {
  const auto found = rows_.find(to_string(measure));
  return found == rows_.end() ? Row() : found->second;
}

bool IdleHost::meets(const Need& need) const {
  return std::ranges::all_of(
      need.terms, [&](const Need::Term& term) { return count(term.measure) >= term.least; });
}

int64_t IdleHost::all_cpus() const {
  const Row power = row({{'C', CoreKind::kPower}});
  const Row efficient = row({{'C', CoreKind::kEfficiency}});
  return power.count * power.cpus + efficient.count * efficient.cpus;
}

int64_t IdleHost::cpus_for(Unit unit, int64_t units, int cpus_per_core) const {
  if (unit.level != 'T') return units * row({unit}).cpus * cpus_per_core;
  const Row cores = row({{'C', unit.kind}});
  const int64_t threads = std::max<int64_t>(count({unit}), 1);
  return divide_up(std::min(units, threads) * cores.count * cores.cpus * cpus_per_core, threads);
}

std::string_view extent_of_all(const Request& request) {
  if (request.amount != kAll) return "";
  const bool is_confined = request.within != 0 || request.stop != 0 || request.gpus != 0 ||
                           !request.filter.empty() || !request.near.empty() || request.prefer ||
                           request.allowed || request.core_parts > 1;
  return is_confined ? "part" : "host";
}

Result<Sizing> size_job(Request request, std::span<const HostGroup> groups,
                        const JobDemand& demand) {
  if (request.amount == 0) return Sizing{};
  const auto is_hybrid = [](const HostGroup& group) { return group.idle->is_hybrid(); };
  if (std::ranges::none_of(groups, is_hybrid)) request.either_kind = false;
  request =
      for_tasks(request, int64_t{demand.tasks_per_part} * demand.parts_on_fullest_host, demand);
  const Need need = need_of(request);
  // Only the host knows how large a part "all" is, so the user's own count is trusted for that.
  const std::string_view all = extent_of_all(request);
  const bool wants_whole_host = all == "host" || (all == "part" && demand.own_cpus == 1);

  std::vector<Candidate> candidates;
  bool has_two_kinds_of_core = false;
  for (size_t index = 0; index < groups.size(); ++index) {
    const HostGroup& group = groups[index];
    if (!group.idle->meets(need)) continue;
    const int64_t cpus = wants_whole_host && !demand.chooses_hosts
                             ? group.idle->all_cpus()
                             : cpus_per_part(request, group, demand);
    candidates.push_back({index, &group, std::max<int64_t>(cpus, demand.own_cpus)});
    has_two_kinds_of_core |= is_hybrid(group);
  }
  if (candidates.empty()) return Error{ErrorKind::kNever, why_never(need, groups)};

  Sizing sizing = choose_count(candidates, demand);
  const bool is_for_a_host = request.per_host || !demand.has_slot_per_task;
  if (sizing.takes_whole_hosts && is_for_a_host) sizing.cpus = demand.own_cpus;
  sizing.takes_whole_hosts |= wants_whole_host;
  // A scheduler counts cores by itself, but cannot tell the two kinds apart.
  if (need.has_shape || has_two_kinds_of_core) {
    sizing.need = need_of_any_host(request, candidates, demand);
  }
  return sizing;
}

}  // namespace bindd
