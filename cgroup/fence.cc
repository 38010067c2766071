#include "cgroup/fence.h"

#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/host_cpus.h"
#include "cgroup/cpuset.h"
#include "cgroup/systemd.h"

namespace bindd {
namespace {

struct Fenced {
  std::string_view unit;
  std::string_view section;
};

// Every service, one by one: a limit on system.slice would squeeze Slurm's jobs, which live there.
// Likewise, a limit on machine.slice would squeeze the bound containers in it. "docker-.scope"
// stands for all of Docker's scopes. bindd-oci gives a bound container a unit of another name.
constexpr std::array kFenced = {Fenced{"init.scope", "Scope"},    Fenced{"user.slice", "Slice"},
                                Fenced{"service", "Service"},     Fenced{"machine-.scope", "Scope"},
                                Fenced{"libpod-.scope", "Scope"}, Fenced{"docker-.scope", "Scope"}};

// Their jobs may run inside the service. A unit's own drop-in hides the general one of that name.
constexpr std::array<std::string_view, 11> kExempt = {
    "bindd.service",    "slurmd.service",          "pbs.service",      "pbs_mom.service",
    "pbs_jobs.service", "gridengine-exec.service", "sgeexecd.service", "sge_execd.service",
    "lsfd.service",     "condor.service",          "flux.service"};

std::string drop_in_of(std::string_view unit) {
  return fmt::format("/run/systemd/system/{}.d/50-bindd-fence.conf", unit);
}

std::string drop_in_text(std::string_view section, const CpuSet& cpus) {
  return fmt::format("# Written by bindd for its `fence` setting.\n[{}]\nAllowedCPUs={}\n", section,
                     cpus);
}

Result<> write_drop_in(std::string_view unit, const std::string& text) {
  const std::string path = drop_in_of(unit);
  if (mkdir(parent_of(path).c_str(), 0755) == 0) chmod(parent_of(path).c_str(), 0755);
  if (replace_file(path, text, 0644)) return Done{};
  return errno_error(ErrorKind::kEnforcement, path);
}

void remove_drop_in(std::string_view unit) {
  const std::string path = drop_in_of(unit);
  unlink(path.c_str());
  rmdir(parent_of(path).c_str());
}

// The first of kFenced is written first and removed last, so it shows that any part is in place.
bool has_fence() { return exists(drop_in_of(kFenced.front().unit)); }

Result<> confine_to(const CpuSet& cpus, const CpuSet& all) {
  for (const Fenced& fenced : kFenced) {
    BINDD_TRY(write_drop_in(fenced.unit, drop_in_text(fenced.section, cpus)));
  }
  for (const std::string_view unit : kExempt) {
    BINDD_TRY(write_drop_in(unit, drop_in_text("Service", all)));
  }
  return reload_systemd();
}

bool is_in_force(const Hierarchy& hierarchy, const CpuSet& reserved) {
  const Result<std::string> text = read_file(drop_in_of(kFenced.back().unit));
  const Result<CpuSet> init = read_list(hierarchy.mount + "/init.scope/cpuset.cpus");
  return text && *text == drop_in_text(kFenced.back().section, reserved) && init &&
         *init == reserved;
}

}  // namespace

Result<> set_fence(const CpuSet& reserved, const CpuSet& all) {
  if (!reserved.intersects(online_cpus())) {
    return Error{ErrorKind::kConfig, "fence: reserved_cpus must name a CPU that is online"};
  }
  const Result<Hierarchy> hierarchy = find_hierarchy();
  if (!booted_with_systemd() || !hierarchy || !hierarchy->unified) {
    return Error{ErrorKind::kEnforcement,
                 "fence: this setting needs systemd and cgroup v2; boot with "
                 "systemd.unified_cgroup_hierarchy=1, or set CPUAffinity= in system.conf instead"};
  }
  if (is_in_force(*hierarchy, reserved)) return Done{};
  return confine_to(reserved, all).context("fence");
}

Result<> clear_fence(const CpuSet& all) {
  if (!has_fence()) return Done{};
  // Dropping the setting alone would leave the cpusets as they are.
  BINDD_TRY(confine_to(all, all).context("fence"));
  for (const std::string_view unit : kExempt) remove_drop_in(unit);
  for (auto fenced = kFenced.rbegin(); fenced != kFenced.rend(); ++fenced) {
    remove_drop_in(fenced->unit);
  }
  return reload_systemd().context("fence");
}

}  // namespace bindd
