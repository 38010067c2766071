// Slurm gives a suspended job's cores to other jobs, and has no callback to say so.
#pragma once

#include <cstdint>
#include <string>
#include <thread>

#include "agent/base/file.h"
#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "plugins/slurm/settings.h"

namespace bindd::slurm {

// Call this for a job that is about to start on `cores`. The job may arrive before the job that
// made room for it has been stopped. So this asks slurmctld about the jobs that Slurm counted on
// the same cores, and about the jobs that the agent has as suspended.
Result<> catch_up_on_suspensions(Adapter& adapter, const Settings& settings, const CpuSet& cores);

// A thread in the extern step's daemon, which sleeps until Slurm freezes or thaws that step. Only
// cgroup v2 has such an event.
class SuspensionWatch {
 public:
  SuspensionWatch(Settings settings, uint32_t job, const std::string& step_cgroup);
  SuspensionWatch(const SuspensionWatch&) = delete;
  SuspensionWatch& operator=(const SuspensionWatch&) = delete;
  ~SuspensionWatch();

 private:
  void watch() const;
  Result<> follow(bool frozen) const;

  Settings settings_;
  uint32_t job_;
  UniqueFd events_;
  UniqueFd stop_;
  std::thread thread_;
};

}  // namespace bindd::slurm
