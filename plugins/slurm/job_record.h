// What the plugin knows of a job on this node. Slurm runs the prolog, each step and the epilog in
// separate processes, and tells each of them different facts. So they share a file that only root
// can read. A job can outlive an upgrade, so a key must keep its name and its meaning.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "agent/api/field.h"
#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "plugins/slurm/settings.h"

namespace bindd::slurm {

struct JobRecord {
  static Result<JobRecord> load(const Settings& settings, uint32_t job);
  static std::vector<JobRecord> load_all(const Settings& settings);
  static void remove(const Settings& settings, uint32_t job);
  Result<> save(const Settings& settings) const;
  // Leaves `unbound` in a file that anybody can read, for `bindctl audit`.
  Result<> show_as_unbound(const Settings& settings) const;

  std::string id() const { return std::to_string(job); }

  uint32_t job = 0;

  // The prolog sets these.
  bool has_prolog = false;
  std::string node_name;
  std::string request;
  std::string cpus_per_node;
  std::string gpus;
  std::string reservation;
  int tasks = 0;
  int restarts = 0;

  // The extern step sets these.
  pid_t daemon = 0;
  uid_t owner = 0;
  int node = 0;  // this node's index among the job's nodes
  CpuSet cores;  // Slurm's abstract numbers
  std::string cgroup;
  bool slurm_sets_masks = false;
  CpuSet slurms_cpus;  // empty if Slurm only counts CPUs, and chooses none

  // The prolog or the extern step sets these, whichever runs second.
  bool decided = false;
  uint32_t het_leader = 0;
  int het_group = 0;
  int cpus_per_task = 0;
  bool is_bound = false;
  bool slurm_chose = false;  // Slurm chose the CPUs, whether or not the agent could record them.
  // For the user: why the job may not run, or else why it runs without its binding.
  std::string refusal;
  std::string unbound;

  static void fields(auto& self, auto&& field) {
    field(if_any("has_prolog"), self.has_prolog);
    field(if_any("node_name"), self.node_name);
    field(if_any("request"), self.request);
    field(if_any("cpus_per_node"), self.cpus_per_node);
    field(if_any("gpus"), self.gpus);
    field(if_any("reservation"), self.reservation);
    field(if_any("tasks"), self.tasks);
    field(if_any("restarts"), self.restarts);
    field(if_any("daemon"), self.daemon);
    field(if_any("owner"), self.owner);
    field(if_any("node"), self.node);
    field(if_any("cores"), self.cores);
    field(if_any("cgroup"), self.cgroup);
    field(if_any("slurm_sets_masks"), self.slurm_sets_masks);
    field(if_any("slurms_cpus"), self.slurms_cpus);
    field(if_any("decided"), self.decided);
    field(if_any("het_leader"), self.het_leader);
    field(if_any("het_group"), self.het_group);
    field(if_any("cpus_per_task"), self.cpus_per_task);
    field(if_any("is_bound"), self.is_bound);
    field(if_any("slurm_chose"), self.slurm_chose);
    field(if_any("refusal"), self.refusal);
    field(if_any("unbound"), self.unbound);
  }
};

}  // namespace bindd::slurm
