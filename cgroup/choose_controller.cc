#include "cgroup/choose_controller.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity_controller.h"
#include "cgroup/cgroup_controller.h"
#include "cgroup/cpuset.h"

namespace bindd {
namespace {

Result<std::unique_ptr<CpuController>> choose_cpu_controller(const ControllerOptions& options,
                                                             const std::string& mode,
                                                             const Result<Hierarchy>& hierarchy,
                                                             KernelTracker& tracker,
                                                             std::string& warning) {
  using Chosen = std::unique_ptr<CpuController>;
  if (mode == "auto" || mode == "cgroup") {
    Result<std::unique_ptr<CgroupRoot>> root =
        hierarchy ? CgroupRoot::open(*hierarchy, options.cgroup_root, options.state_dir)
                  : hierarchy.error();
    if (root) return Chosen(new CgroupController(tracker, *std::move(root), mode == "cgroup"));
    if (root.error().kind == ErrorKind::kInvalid) return root.error();
    if (mode == "cgroup") return Error{ErrorKind::kEnforcement, root.error().message};
    warning = fmt::format("bound by affinity only: {}", root.error().message);
  }
  const std::optional<Hierarchy> cpusets = hierarchy ? std::optional(*hierarchy) : std::nullopt;
  return Chosen(new AffinityController(tracker, {mode != "none", cpusets, warning}));
}

}  // namespace

Result<Enforcers> choose_controller(const ControllerOptions& options) {
  const std::string mode = to_lower(trim(options.mode));
  if (mode != "auto" && mode != "cgroup" && mode != "affinity" && mode != "none") {
    return invalid(
        fmt::format("-enforce: {} is not one of auto cgroup affinity none", quote(options.mode)));
  }
  BINDD_ASSIGN(EventQueue events, EventQueue::create());
  const Result<Hierarchy> hierarchy = find_hierarchy();
  auto tracker = std::make_unique<KernelTracker>(
      std::move(events), hierarchy ? std::optional(*hierarchy) : std::nullopt);

  Enforcers chosen;
  BINDD_ASSIGN(std::unique_ptr<CpuController> cpus,
               choose_cpu_controller(options, mode, hierarchy, *tracker, chosen.warning));
  chosen.tracker = std::move(tracker);
  chosen.cpus = cpus.get();
  // The controller of another resource is one more entry here.
  chosen.controllers.push_back(std::move(cpus));
  return chosen;
}

}  // namespace bindd
