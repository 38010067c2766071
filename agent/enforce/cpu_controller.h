// The controller of CPUs also takes processes into a grant and out of it. It decides whether the
// processes get a cgroup, makes that cgroup, and tells the tracker which processes it has bound.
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
    kStrongest,  // a cgroup of the grant's own, unless the process is in a scheduler's cgroup
    kInPlace,    // write the cpuset of the process's cgroup (or of `cgroup`), and set masks
    kMaskOnly,
    kWatchOnly,  // change nothing: -binstance env and pe
  };

  Method method = Method::kStrongest;
  std::string cgroup;          // for kInPlace: an ancestor of the process's cgroup
  std::optional<CpuSet> slot;  // a mask narrower than the grant
  // The process is waiting for the answer before it execs, so it has no descendants to look for.
  bool is_caller = false;
  // This is set for an unprivileged caller. Every process must then belong to this user. No process
  // may gain a CPU outside its cpuset, or leave a cgroup by which root limits or tracks it.
  std::optional<uid_t> on_behalf_of;
  // The job is a scheduler's, so it may leave the service of the scheduler's daemon.
  bool for_scheduler = false;
  // More of the job's processes are about to come, so the end of this process does not end the job.
  bool others_follow = false;
  // Called with the cgroup that the process will be in, if any, before a process is changed. A
  // failure fails the attachment.
  std::function<Result<>(const CgroupRecord&)> before_entry;
};

struct Attached {
  Enforcement enforcement = Enforcement::kNone;
  std::string warning;  // why the enforcement is weaker than a cgroup, and how to fix that
};

// Where the processes of a grant go when they are forced off its CPUs.
struct Eviction {
  CpuSet cpus;                      // If this is empty, the processes keep their CPUs.
  std::optional<Confinement> heir;  // the parent binding, which inherits the processes
};

struct FoundCgroup {
  Confinement confinement;
  CgroupRecord cgroup;
};

class CpuController : public Controller {
 public:
  virtual Enforcement strongest() const = 0;
  // The CPUs of the process's cpuset, or nothing if the process is in the host's root cpuset.
  virtual std::optional<CpuSet> cpuset_of(const ProcessId& process) = 0;
  virtual CgroupRecord cgroup_of(GrantNumber grant) const = 0;

  // The cgroup that attach() would newly confine in place, with its present CPUs. This changes
  // nothing, so the journal can record the cgroup before attach() touches it.
  virtual std::optional<CgroupRecord> cgroup_to_take(GrantNumber grant, const ProcessId& process,
                                                     const AttachOptions& options) = 0;
  // Binds the process, its threads and its descendants. A process that was in another grant leaves
  // that grant. A failure changes nothing.
  virtual Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                                  const AttachOptions& options) = 0;
  // Call this when a CPU went offline or came online, before calling apply() for each grant.
  virtual void notice_hotplug() {}
  // Call this for a new grant that has its own shield, before any process enters.
  virtual Result<> raise_shield(const Confinement& /*confinement*/) {
    return Error{ErrorKind::kEnforcement,
                 "-bshield: a shield is a cgroup, and this agent makes no cgroups; it must run as "
                 "root on cgroup v2, with -enforce auto or cgroup"};
  }
  // Readable when a service that is bound on cgroup v1 has started a process; -1 on other hosts.
  virtual int service_fd() const { return -1; }
  // Binds the new processes of those services.
  virtual void follow_services() {}
  // Where the process is now, for detach().
  virtual Origin origin_of(const ProcessId& process) = 0;
  // Takes one process out of the grant, and gives it the mask and the cgroup of `origin`. Its
  // descendants stay.
  virtual Result<> detach(GrantNumber grant, const Origin& origin) = 0;
  // Moves every process out of the grant.
  virtual Result<> evict(GrantNumber grant, const Eviction& eviction) = 0;
  // Lists this agent's cgroups that still have processes, and removes the empty cgroups.
  virtual std::vector<FoundCgroup> find_cgroups() = 0;
};

}  // namespace bindd
