#include "cgroup/unit_cpus.h"

#include <unistd.h>

#include <tuple>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "cgroup/systemd.h"

namespace bindd {
namespace {

// Drop-ins are read in the order of their names. At a reload, the fence's drop-in would come after
// the one that systemd writes for the agent's call, and a persistent set-property would hide it.
std::string last_drop_in_of(const std::string& unit) {
  return fmt::format("/run/systemd/system/{}.d/zz-bindd-unit.conf", unit);
}

}  // namespace

bool is_system_unit(const std::string& directory, const std::string& top) {
  if (!directory.ends_with(".service") && !directory.ends_with(".scope")) return false;
  std::string above = parent_of(directory);
  while (above != top && above.ends_with(".slice")) above = parent_of(above);
  return above == top && booted_with_systemd();
}

Result<CpuSet> cpus_of_unit(const std::string& directory) {
  return allowed_cpus_of(unit_of(directory));
}

Result<> set_cpus_of_unit(const CgroupRecord& cgroup, const CpuSet& before, const CpuSet& cpus) {
  const std::string unit = unit_of(cgroup.directory);
  BINDD_ASSIGN(const CpuSet present, allowed_cpus_of(unit));
  if (present != cpus) BINDD_TRY(set_allowed_cpus(unit, cpus));

  // A file that systemd did not write makes systemctl ask for a reload, so it is written only
  // where somebody else sets AllowedCPUs= too.
  const std::string path = last_drop_in_of(unit);
  const bool was_changed = !present.empty() && present != before && present != cpus;
  const bool has_others = !cgroup.original_cpus.empty() && cgroup.original_cpus != cpus;
  if (!has_others && !was_changed && !exists(path)) return Done{};
  const std::string text = fmt::format(
      "# Written by bindd while the unit is bound.\n[{}]\nAllowedCPUs=\nAllowedCPUs={}\n",
      section_of(unit), cpus);
  if (const Result<std::string> old = read_file(path); old && *old == text) return Done{};
  BINDD_TRY(make_directories(parent_of(path)));
  if (replace_file(path, text, 0644)) return Done{};
  return errno_error(ErrorKind::kEnforcement, printable(path));
}

void restore_cpus_of_unit(const CgroupRecord& cgroup) {
  const std::string unit = unit_of(cgroup.directory);
  const std::string path = last_drop_in_of(unit);
  if (unlink(path.c_str()) == 0) rmdir(parent_of(path).c_str());
  // This fails for a transient unit that has gone, and its settings have gone with it.
  std::ignore = set_allowed_cpus(unit, cgroup.original_cpus);
  blank_runtime_drop_in(unit, "AllowedCPUs");
}

}  // namespace bindd
