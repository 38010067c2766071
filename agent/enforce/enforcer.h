// Everything that the agent does to processes and learns of them. An enforcer confines a grant's
// processes, reads back what it set, and reports by event when they are gone. It never signals one.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/foothold.h"

namespace bindd {

// What a grant's processes are held to.
struct Confinement {
  GrantNumber grant = 0;
  CpuSet cpus;
  CpuSet mems;  // empty: all memory
  // Opaque text that is kept with the cgroup, for find_cgroups().
  std::string note;
  // $BINDD_JOB, by which processes that outlive their parents are recognised without a cgroup.
  std::string job;
};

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
};

struct Attached {
  Enforcement enforcement = Enforcement::kNone;
  std::string warning;  // why it is weaker than a cgroup, and the fix
};

// Where the processes of a grant go when they are forced off its CPUs.
struct Refuge {
  CpuSet cpus;                      // empty: they stay as they are
  std::optional<Confinement> heir;  // the parent, whose processes they become
};

struct FoundCgroup {
  Confinement confinement;
  Foothold foothold;
};

class Enforcer {
 public:
  virtual ~Enforcer() = default;

  virtual Enforcement strongest() const = 0;

  // The live process with this pid. Later calls fail rather than touch a reuser of the pid.
  virtual Result<ProcessId> identify(pid_t pid) = 0;
  // The CPUs of the process's cpuset; nothing if it is the host's root cpuset.
  virtual std::optional<CpuSet> cpuset_of(const ProcessId& process) = 0;
  // The innermost grant that the process runs in. Cheap while no grant has a process.
  virtual std::optional<GrantNumber> grant_of(const ProcessId& process) = 0;

  // Binds the process, its threads and its descendants, and watches them. A process that was in
  // another grant leaves that one. A failure leaves all as it was.
  virtual Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                                  const AttachOptions& options) = 0;
  // Applies the confinement again, after the grant moved or the host's CPUs changed.
  virtual Result<> update(const Confinement& confinement) = 0;
  // Some CPU went offline or came online. Call it before the update() of each grant.
  virtual void notice_hotplug() {}
  // Leaves the grant without processes.
  virtual Result<> evict(GrantNumber grant, const Refuge& refuge) = 0;
  // Drops all that was made or watched for the grant, and restores an in-place cpuset.
  virtual void forget(GrantNumber grant) = 0;

  // Watches the process or cgroup whose end ends an acquired binding.
  virtual Result<> watch_anchor(GrantNumber grant, const Anchor& anchor) = 0;
  // Both look at the kernel now, so they are right even while events are unread.
  virtual bool anchor_gone(GrantNumber grant) = 0;
  virtual bool has_processes(GrantNumber grant) = 0;

  // Readable when take_events() has news; -1 if it never has.
  virtual int event_fd() const = 0;
  // The grants whose processes or anchor changed. Never blocks, and costs one system call if idle.
  virtual std::vector<GrantNumber> take_events() = 0;

  // What the journal must keep, and its way back after a restart.
  virtual Foothold foothold(GrantNumber grant) const = 0;
  virtual void restore(const Confinement& confinement, const Foothold& foothold) = 0;
  // This agent's cgroups that still have processes; empty ones are removed.
  virtual std::vector<FoundCgroup> find_cgroups() = 0;
};

}  // namespace bindd
