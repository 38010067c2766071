#include "agent/tools/audit/shield_findings.h"

#include <algorithm>
#include <climits>
#include <map>
#include <optional>
#include <string>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "cgroup/cpuset.h"
#include "cgroup/partition.h"

namespace bindd::cli {
namespace {

std::optional<Finding> find_fallen_shield(const Holder& holder,
                                          const std::vector<Partition>& partitions) {
  const auto partition = std::ranges::find(partitions, holder.cpus, &Partition::cpus);
  if (partition != partitions.end() && partition->is_valid()) return std::nullopt;
  const std::string cause =
      partition == partitions.end()
          ? "no partition has those CPUs"
          : fmt::format("the kernel calls its partition {} {}", printable(partition->directory),
                        quote(partition->state));
  return Finding{FindingKind::kShield, &holder, 0, holder.cpus,
                 fmt::format("the shield of {} keeps nobody off {}: {}", holder.label(),
                             name_cpus(holder.cpus), cause)};
}

std::optional<Finding> find_interrupts(const Holder& holder) {
  constexpr size_t kMostNamed = 16;
  std::map<int64_t, std::string> drivers;
  CpuSet reached;
  for (const std::string& directory : child_cgroups("/proc/irq")) {
    const Result<int64_t> number = parse_integer(name_of(directory), 0, INT_MAX);
    const CpuSet cpus = read_cpus(directory, "effective_affinity_list") & holder.cpus;
    if (!number || cpus.empty()) continue;
    // An interrupt that no driver has asked for never fires.
    std::string driver = read_control(fmt::format("/sys/kernel/irq/{}", *number), "actions");
    if (driver.empty()) continue;
    drivers[*number] = std::move(driver);
    reached |= cpus;
  }
  if (drivers.empty()) return std::nullopt;
  std::vector<std::string> names;
  for (const auto& [number, driver] : drivers) {
    if (names.size() < kMostNamed)
      names.push_back(fmt::format("{} ({})", number, printable(driver)));
  }
  if (drivers.size() > kMostNamed) names.emplace_back("...");
  return Finding{FindingKind::kInterrupt, &holder, 0, reached,
                 fmt::format("the shield of {} has {} on {}: {}; write other CPUs to "
                             "/proc/irq/N/smp_affinity_list",
                             holder.label(), count_of(std::ssize(drivers), "interrupt"),
                             name_cpus(reached), join(names, ", "))};
}

}  // namespace

std::vector<Finding> find_shield_faults(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy) {
  std::vector<Finding> findings;
  for (const Holder& holder : holders) {
    if (!holder.wants_shield) continue;
    // A child shares its ancestor's shield.
    if (holder.parent != 0 && std::ranges::count(holders, holder.parent, &Holder::grant) > 0)
      continue;
    std::optional<Finding> finding = find_fallen_shield(holder, find_partitions(hierarchy));
    if (!finding) finding = find_interrupts(holder);
    if (finding) findings.push_back(*std::move(finding));
  }
  return findings;
}

}  // namespace bindd::cli
