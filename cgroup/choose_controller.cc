#include "cgroup/choose_controller.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity_controller.h"
#include "cgroup/cgroup_controller.h"
#include "cgroup/cpuset.h"
#include "cgroup/device_controller.h"
#include "cgroup/memory_controller.h"

namespace bindd {

Result<Enforcers> choose_controller(const ControllerOptions& options) {
  const std::string mode = to_lower(trim(options.mode));
  if (mode != "auto" && mode != "cgroup" && mode != "affinity" && mode != "none") {
    return invalid(
        fmt::format("-enforce: {} is not one of auto cgroup affinity none", quote(options.mode)));
  }
  BINDD_ASSIGN(EventQueue events, EventQueue::create());
  const Result<Hierarchy> hierarchy = find_hierarchy();
  const std::optional<Hierarchy> cpusets = hierarchy ? std::optional(*hierarchy) : std::nullopt;
  auto tracker = std::make_unique<KernelTracker>(std::move(events), cpusets);

  std::string warning;
  std::unique_ptr<CpuController> cpus;
  std::unique_ptr<Controller> memory;
  std::unique_ptr<Controller> devices;
  if (mode == "auto" || mode == "cgroup") {
    Result<std::unique_ptr<CgroupRoot>> root =
        hierarchy ? CgroupRoot::open(*hierarchy, options.cgroup_root, options.state_dir)
                  : hierarchy.error();
    if (!root && root.error().kind == ErrorKind::kInvalid) return root.error();
    if (!root && mode == "cgroup") return Error{ErrorKind::kEnforcement, root.error().message};
    if (!root) warning = fmt::format("bound by affinity only: {}", root.error().message);
    if (root && hierarchy->unified)
      memory = std::make_unique<MemoryController>((*root)->directory());
    if (root && options.host && options.host->gpu_count() > 0) {
      devices = hierarchy->unified ? make_device_controller_v2(options.host)
                                   : make_device_controller_v1(options.host, (*root)->directory());
    }
    if (root)
      cpus = std::make_unique<CgroupController>(*tracker, *std::move(root), mode == "cgroup");
  }
  if (!cpus) {
    cpus = std::make_unique<AffinityController>(
        *tracker, AffinityController::Options{mode != "none", cpusets, warning});
  }
  Enforcers chosen{.tracker = std::move(tracker), .cpus = cpus.get(), .warning = warning};
  // The controller of another resource is one more entry here.
  chosen.controllers.push_back(std::move(cpus));
  if (memory) chosen.controllers.push_back(std::move(memory));
  if (devices) chosen.controllers.push_back(std::move(devices));
  return chosen;
}

}  // namespace bindd
