// Knows each grant's processes, and when they or the grant's anchor end. It changes no process.
#pragma once

#include <sys/types.h>

#include <optional>
#include <vector>

#include "agent/base/result.h"
#include "agent/enforce/process.h"
#include "agent/model/enforcement.h"
#include "agent/model/process_id.h"

namespace bindd {

class ProcessTracker {
 public:
  virtual ~ProcessTracker() = default;

  // The live process with this pid. Later calls fail rather than touch a new process with that pid.
  virtual Result<ProcessId> identify(pid_t pid) = 0;
  // The innermost grant that the process runs in. This is cheap while no grant has a process.
  virtual std::optional<GrantNumber> grant_of(const ProcessId& process) = 0;
  // The processes that the journal must keep, so that a restarted agent can find the others.
  virtual std::vector<ProcessId> watched(GrantNumber grant) const = 0;
  // Every process that the grant has now. This reads /proc for each process.
  virtual Result<std::vector<ProcessStat>> processes_of(GrantNumber grant) = 0;

  // Watches the process or cgroup whose end ends a binding. Returns kNotFound if it is gone.
  virtual Result<> watch_anchor(GrantNumber grant, const Anchor& anchor) = 0;
  // Takes an anchor over from an earlier agent. A watch that fails is retried until it works.
  virtual void adopt_anchor(GrantNumber grant, const Anchor& anchor) = 0;
  // Both functions ask the kernel, so they are right even while events are unread.
  virtual bool anchor_gone(GrantNumber grant) = 0;
  virtual bool has_processes(GrantNumber grant) = 0;
  // Stops watching the grant's processes and its anchor. Call it after Controller::remove().
  virtual void forget(GrantNumber grant) = 0;

  // This descriptor is readable when take_events() has news. It is -1 if there are never events.
  virtual int event_fd() const = 0;
  // The grants whose processes or anchor changed. Never blocks, and costs one system call if idle.
  virtual std::vector<GrantNumber> take_events() = 0;
  // The grants whose last process may have ended although take_events() does not say so yet.
  virtual std::vector<GrantNumber> unsure() const = 0;
};

}  // namespace bindd
