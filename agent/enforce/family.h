// A process that is being attached, with its descendants. Unless the attachment is kept, the
// destructor gives every thread its mask back.
//
//   BINDD_ASSIGN(Family family, Family::gather(process, options, tree));
//   BINDD_TRY(family.bind(cpus, move_to_cgroup));
//   family.keep();
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "agent/enforce/enforcer.h"
#include "agent/enforce/masks.h"
#include "agent/enforce/process_tree.h"

namespace bindd {

class Family {
 public:
  // Fails if any member may not be touched.
  static Result<Family> gather(const ProcessId& head, const AttachOptions& options,
                               ProcessTree& tree);
  Family(Family&&) = default;
  Family& operator=(Family&&) = delete;
  ~Family() { undo(); }

  // The head comes first.
  const std::vector<ProcessStat>& members() const { return members_; }
  const ProcessStat& head() const { return members_.front(); }

  // Calls `prepare`, if given, for each member and then binds it. Children born meanwhile join.
  Result<> bind(const CpuSet& cpus, const std::function<Result<>(pid_t)>& prepare = {});
  void keep() { masks_before_.clear(); }
  void undo() { restore_masks(std::exchange(masks_before_, {})); }

 private:
  Family(const AttachOptions& options, ProcessTree& tree) : options_(&options), tree_(&tree) {}
  Result<> admit(ProcessStat process);
  Result<> admit_descendants();
  Result<> bind_member(const ProcessStat& member, const CpuSet& cpus,
                       const std::function<Result<>(pid_t)>& prepare);

  const AttachOptions* options_;
  ProcessTree* tree_;
  std::vector<ProcessStat> members_;
  std::set<pid_t> admitted_;
  std::vector<ThreadMask> masks_before_;
};

}  // namespace bindd
