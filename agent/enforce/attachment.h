// A process that is being attached to a grant, with its descendants. Unless the attachment is
// committed, the destructor gives every thread its mask back.
//
//   BINDD_ASSIGN(auto attachment, Attachment::begin(tracker, confinement, process, options));
//   BINDD_TRY(attachment.bind(move_to_cgroup));
//   tracker.add_to_cgroup(grant, attachment.commit());
#pragma once

#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "agent/enforce/cpu_controller.h"
#include "agent/enforce/kernel_tracker.h"
#include "agent/enforce/masks.h"

namespace bindd {

class Attachment {
 public:
  // Fails if the caller may not touch one of the processes. The arguments must outlive the result.
  static Result<Attachment> begin(KernelTracker& tracker, const Confinement& confinement,
                                  const ProcessId& process, const AttachOptions& options);
  Attachment(Attachment&&) = default;
  Attachment& operator=(Attachment&&) = delete;
  ~Attachment() { undo(); }

  const Confinement& confinement() const { return confinement_; }
  const AttachOptions& options() const { return options_; }
  const CpuSet& mask() const { return options_.slot ? *options_.slot : confinement_.cpus; }
  // The process that the call named. It comes first in processes().
  pid_t pid() const { return processes_.front().id.pid; }
  const std::vector<ProcessStat>& processes() const { return processes_; }

  // Lets the other controllers prepare the cgroup. An empty record tells them that there is none.
  Result<> announce_entry(const CgroupRecord& cgroup) const {
    return options_.before_entry ? options_.before_entry(cgroup) : Done{};
  }
  // Calls `prepare`, if given, and binds each process. Children born meanwhile are bound too.
  Result<> bind(const std::function<Result<>(pid_t)>& prepare = {});
  void undo() { restore_masks(std::exchange(masks_before_, {})); }
  // Keeps the new masks, and returns the processes for the tracker to take.
  Arrival commit();

 private:
  Attachment(const Confinement& confinement, const AttachOptions& options, KernelTracker& tracker,
             ProcessWatch watch)
      : confinement_(confinement), options_(options), tracker_(tracker), watch_(std::move(watch)) {}

  Result<> admit(ProcessStat process);
  Result<> admit_descendants();
  Result<> bind_one(const ProcessStat& process, const std::function<Result<>(pid_t)>& prepare);

  const Confinement& confinement_;
  const AttachOptions& options_;
  KernelTracker& tracker_;
  ProcessWatch watch_;
  std::vector<ProcessStat> processes_;
  std::set<pid_t> admitted_;
  std::vector<ThreadMask> masks_before_;
};

}  // namespace bindd
