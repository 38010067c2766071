// What the plugin knows of a job on this node. Slurm runs the prolog, each step and the epilog in
// processes of their own and tells each something else, so they share a file, which only root can
// read. The prolog makes it, the extern step completes it, and the epilog removes it.
#pragma once

#include <string>

#include "agent/base/result.h"
#include "plugins/slurm/site.h"

namespace bindd::slurm {

// Who picks the job's CPUs.
enum class Chooser {
  kNobody,  // the job runs unbound
  kAgent,
  kSlurm,
};

struct JobRecord {
  static Result<JobRecord> load(const Site& site, const std::string& job);
  static void remove(const Site& site, const std::string& job);
  Result<> save(const Site& site) const;

  std::string job;

  // From the prolog.
  std::string request;
  std::string cpus_per_node;
  std::string gpus;
  std::string reservation;
  int tasks = 0;
  int restarts = 0;

  // From the extern step.
  bool decided = false;
  Chooser chooser = Chooser::kNobody;
  std::string refusal;
};

}  // namespace bindd::slurm
