// One step in its step daemon. It joins its job's binding, or is a child of it with a slot for each
// task. Slurm drains the node if a callback of the daemon fails, so a failure is only remembered
// there, and it is the tasks that report it and end.
#pragma once

#include <optional>
#include <string>

#include "agent/base/result.h"
#include "agent/client/client.h"
#include "agent/model/request.h"
#include "plugins/slurm/job_record.h"
#include "plugins/slurm/site.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {

// The methods are in the order of Slurm's calls.
class Step {
 public:
  explicit Step(Site site) : site_(std::move(site)) {}

  // As root, before the step's cgroups have their CPUs. The agent judges a caller by who connected.
  void connect(spank_t spank);
  // With the user's privileges, before the tasks are forked.
  void acquire(spank_t spank);
  // As root, for each task: has the agent watch it.
  Result<> watch_task(spank_t spank);
  // In the task, before it execs. An error ends the task.
  Result<> enter_task(spank_t spank) const;
  // As root, after the last task.
  Result<> release();

 private:
  Result<> read_request(spank_t spank);
  Result<> join_job();
  Result<> acquire_own(spank_t spank);
  json::object as_requested(spank_t spank) const;
  void fail(const Error& error);
  // The step of an unbound job has no parent, and must not pass for a job that Slurm does not list.
  std::string_view own_source() const;
  // The slot of a task; nothing if the tasks share all of the binding.
  std::optional<int> slot_of_task(spank_t spank) const;
  // Where Slurm chooses, a step that overlaps others keeps the CPUs that Slurm gave it.
  bool leaves_masks_alone() const;

  Site site_;
  JobRecord record_;
  PartialRequest request_;
  bool asked_ = false;
  bool is_script_ = false;  // the batch or the interactive step
  bool joins_ = false;
  std::optional<Client> agent_;
  json::object grant_;       // empty: unbound
  std::string own_binding_;  // its id, if the step has one
  std::string refusal_;
  bool agent_lost_ = false;
};

}  // namespace bindd::slurm
