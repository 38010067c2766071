// The controller of CPUs, which also takes processes into a grant and out of it: it decides whether
// they get a cgroup, and makes that cgroup. It tells the tracker which processes it has bound.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "agent/enforce/controller.h"

namespace bindd {

struct AttachOptions {
  enum class Method {
    kStrongest,  // a cgroup of the grant's own, unless that would take it out of a scheduler's
    kInPlace,    // write the cpuset of the cgroup that it is in (or of `cgroup`), and set masks
    kMaskOnly,
    kWatchOnly,  // change nothing: -binstance env and pe
  };

  Method method = Method::kStrongest;
  std::string cgroup;          // for kInPlace: an ancestor of the process's cgroup
  std::optional<CpuSet> slot;  // a mask narrower than the grant
  // The process is waiting for the answer before it execs, so it has no descendants to look for.
  bool is_caller = false;
  // Set for an unprivileged caller: every process touched must be this user's, gains no CPU outside
  // its present cpuset, and leaves no cgroup that root put it in to limit or track it.
  std::optional<uid_t> on_behalf_of;
  // More of the job's processes are about to come, so this one's end will not be the job's.
  bool others_follow = false;
  // Called with the cgroup that the process will be in, if any, before a process is changed. A
  // failure fails the attachment.
  std::function<Result<>(const CgroupRecord&)> before_entry;
};

struct Attached {
  Enforcement enforcement = Enforcement::kNone;
  std::string warning;  // why it is weaker than a cgroup, and the fix
};

// Where the processes of a grant go when they are forced off its CPUs.
struct Eviction {
  CpuSet cpus;                      // empty: they stay as they are
  std::optional<Confinement> heir;  // the parent, whose processes they become
};

struct FoundCgroup {
  Confinement confinement;
  CgroupRecord cgroup;
};

class CpuController : public Controller {
 public:
  virtual Enforcement strongest() const = 0;
  // The CPUs of the process's cpuset; nothing if it is the host's root cpuset.
  virtual std::optional<CpuSet> cpuset_of(const ProcessId& process) = 0;
  virtual CgroupRecord cgroup_of(GrantNumber grant) const = 0;

  // Somebody else's cgroup that attach() would newly confine in place, with the CPUs that it has
  // now, so that the journal can have it first. It changes nothing.
  virtual std::optional<CgroupRecord> cgroup_to_take(GrantNumber grant, const ProcessId& process,
                                                     const AttachOptions& options) = 0;
  // Binds the process, its threads and its descendants. A process that was in another grant leaves
  // that one. A failure leaves all as it was.
  virtual Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                                  const AttachOptions& options) = 0;
  // Some CPU went offline or came online. Call it before the apply() of each grant.
  virtual void notice_hotplug() {}
  // Where the process is now, for detach().
  virtual Origin origin_of(const ProcessId& process) = 0;
  // Takes one process out of the grant, and gives it the mask and the cgroup of `origin`. Its
  // descendants stay.
  virtual Result<> detach(GrantNumber grant, const Origin& origin) = 0;
  // Leaves the grant without processes.
  virtual Result<> evict(GrantNumber grant, const Eviction& eviction) = 0;
  // This agent's cgroups that still have processes; empty ones are removed.
  virtual std::vector<FoundCgroup> find_cgroups() = 0;
};

}  // namespace bindd
