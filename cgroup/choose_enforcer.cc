#include "cgroup/choose_enforcer.h"

#include "agent/base/text.h"
#include "agent/enforce/affinity_enforcer.h"
#include "cgroup/cgroup_enforcer.h"
#include "cgroup/cpuset.h"

namespace bindd {
namespace {

Result<std::unique_ptr<CgroupRoot>> open_root(const Result<Hierarchy>& hierarchy,
                                              const EnforcerOptions& options) {
  if (!hierarchy) return hierarchy.error();
  return CgroupRoot::open(*hierarchy, options.cgroup_root, options.state_dir);
}

}  // namespace

Result<ChosenEnforcer> choose_enforcer(const EnforcerOptions& options) {
  const std::string mode = to_lower(trim(options.mode));
  if (mode != "auto" && mode != "cgroup" && mode != "affinity" && mode != "none") {
    return invalid(
        fmt::format("-enforce: {} is not one of auto cgroup affinity none", quote(options.mode)));
  }
  BINDD_ASSIGN(EventQueue events, EventQueue::create());
  const Result<Hierarchy> hierarchy = find_hierarchy();

  std::string warning;
  if (mode == "auto" || mode == "cgroup") {
    Result<std::unique_ptr<CgroupRoot>> root = open_root(hierarchy, options);
    if (root) {
      return ChosenEnforcer{
          std::make_unique<CgroupEnforcer>(*std::move(root), std::move(events), mode == "cgroup")};
    }
    if (root.error().kind == ErrorKind::kInvalid) return root.error();
    if (mode == "cgroup") return Error{ErrorKind::kEnforcement, root.error().message};
    warning = fmt::format("bound by affinity only: {}", root.error().message);
  }
  AffinityEnforcer::Options masks{.binds = mode != "none", .warning = warning};
  if (hierarchy) masks.cpusets = *hierarchy;
  return ChosenEnforcer{std::make_unique<AffinityEnforcer>(std::move(masks), std::move(events)),
                        warning};
}

}  // namespace bindd
