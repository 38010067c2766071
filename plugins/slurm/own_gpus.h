// With --gpus-per-task or --gpu-bind, Slurm gives each task of a step GPUs of its own, and tells
// only the task itself. So each task picks one of the step's places when it starts.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "agent/api/answers.h"
#include "agent/base/result.h"
#include "agent/client/gpu_environment.h"
#include "plugins/slurm/task_layout.h"

namespace bindd::slurm {

// The step's GPUs that Slurm shows to this task. The list is empty if Slurm shows all of them.
std::vector<DeviceInfo> own_gpus(const Grant& step, const GpuSurroundings& task);

// Which of a step's places are taken, in memory that the daemon shares with the tasks that it
// forks.
class PlaceClaims {
 public:
  static Result<PlaceClaims> make(size_t places);

  // Takes the free place that suits `gpus` best, and `usual` in a tie. `step` must have its layout.
  size_t take(std::span<const TaskPlace> places, size_t usual, std::span<const DeviceInfo> gpus,
              const Grant& step) const;

 private:
  std::shared_ptr<std::atomic_flag[]> taken_;
};

}  // namespace bindd::slurm
