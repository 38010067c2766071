// One step, inside its step daemon. The step joins its job's binding, or gets a child binding with
// a slot for each task. Slurm drains the node if a callback of the daemon fails. So the daemon only
// remembers a failure, and the tasks report it and end.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/base/result.h"
#include "agent/client/adapter.h"
#include "plugins/slurm/cgroups.h"
#include "plugins/slurm/job_record.h"
#include "plugins/slurm/own_gpus.h"
#include "plugins/slurm/settings.h"
#include "plugins/slurm/spank_api.h"
#include "plugins/slurm/submission.h"
#include "plugins/slurm/task_layout.h"

namespace bindd::slurm {

// The methods are in the order of Slurm's calls.
class Step {
 public:
  explicit Step(Settings settings) : settings_(std::move(settings)) {}

  // Runs as root in the daemon itself. Under contain_spank, later calls run in short-lived clones.
  void start(spank_t spank);
  // Runs as root for each task, and has the agent watch the task.
  Result<> watch_task(spank_t spank);
  // Runs in the task, before it execs. An error ends the task.
  Result<> enter_task(spank_t spank) const;
  // Runs as root, after the last task.
  Result<> end(spank_t spank) const;

 private:
  Result<> read_job(spank_t spank);
  void read_layout_options(spank_t spank);
  Result<> bind(spank_t spank, Adapter& adapter);
  void count_share(spank_t spank, const HostDescription& host);
  void take(const Verdict& verdict);

  bool has_request() const { return !facts_.request.empty() || !facts_.parent_request.empty(); }
  // An unbound job's step has no parent. Its own source keeps it from looking like an unlisted job.
  std::string_view source() const { return record_.is_bound ? kSource : "slurm-step"; }
  // Returns null if the task keeps the mask that Slurm gave it.
  const TaskPlace* place_of_task(spank_t spank) const;
  const TaskPlace& claim_place(spank_t spank, std::span<const DeviceInfo> gpus) const;
  Result<> attach(pid_t task, const TaskPlace* place, TaskFacts::Method method) const;

  Settings settings_;
  JobRecord record_;
  StepCgroups cgroups_;
  bool is_script_ = false;  // the batch or the interactive step
  StepOrder order_;
  LayoutOptions options_;
  JobFacts facts_;

  std::string refusal_;
  std::optional<Grant> grant_;  // empty for an unbound step
  bool has_own_binding_ = false;
  std::vector<TaskPlace> places_;
  std::optional<PlaceClaims> claims_;  // where the step has several GPUs
  std::map<int, Grant> slots_;         // by slot: the grant with that slot's memory and devices
  std::vector<std::string> notes_;     // for the user
  bool agent_lost_ = false;
};

}  // namespace bindd::slurm
