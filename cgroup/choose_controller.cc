#include "cgroup/choose_controller.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity_controller.h"
#include "cgroup/cgroup_controller.h"
#include "cgroup/cpuset.h"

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
  if (mode == "auto" || mode == "cgroup") {
    Result<std::unique_ptr<CgroupRoot>> root =
        hierarchy ? CgroupRoot::open(*hierarchy, options.cgroup_root, options.state_dir)
                  : hierarchy.error();
    if (root) {
      auto cgroups =
          std::make_unique<CgroupController>(*tracker, *std::move(root), mode == "cgroup");
      return Enforcers{std::move(tracker), std::move(cgroups)};
    }
    if (root.error().kind == ErrorKind::kInvalid) return root.error();
    if (mode == "cgroup") return Error{ErrorKind::kEnforcement, root.error().message};
    warning = fmt::format("bound by affinity only: {}", root.error().message);
  }
  auto masks = std::make_unique<AffinityController>(
      *tracker, AffinityController::Options{mode != "none", cpusets, warning});
  return Enforcers{std::move(tracker), std::move(masks), warning};
}

}  // namespace bindd
