// The doctor's checks. Each check adds its findings to a report, and gives a fix for each fault.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/cli/invocation.h"
#include "agent/config/config.h"
#include "agent/tools/doctor/report.h"

namespace bindd::cli {

// How many CPUs a scheduler believes that it may give out on this host.
struct SchedulerCount {
  std::string scheduler;
  int64_t threads = 0;  // the count if the site's scheduler_cpu is "thread"
  int64_t cores = 0;    // the count if scheduler_cpu is "core"
  std::string setting;  // where to change the count

  CpuSet unseen;    // CPUs that the scheduler does not know of
  CpuSet withheld;  // CPUs that the scheduler keeps from jobs
  // These are set only if the scheduler withholds other cores than the agent does.
  std::string fix;
  Edits changes;
};

struct DoctorOptions {
  std::optional<Path> config;
  std::string host;
  Path slurm_conf;  // An empty path, here and below, means the usual places.
  Path pbs_conf;
  Path qconf;

  static void fields(auto& self, auto&& field) {
    field(kConfigField, self.config);
    field({"host", "NAME", "this host's name in the scheduler (its short host name)"}, self.host);
    field({"slurm_conf", "FILE", "Slurm's file; by default $SLURM_CONF, or else the usual places"},
          self.slurm_conf);
    field({"pbs_conf", "FILE", "PBS's file; by default $PBS_CONF_FILE, or else /etc/pbs.conf"},
          self.pbs_conf);
    field({"qconf", "PROGRAM", "Grid Engine's qconf; by default it is found in $PATH"}, self.qconf);
  }
};

// What the checks know of the host. Each check may use what the earlier checks have learnt.
struct CheckContext {
  const Invocation& invocation;
  const DoctorOptions& options;

  Config config = default_config();
  std::optional<Agent> agent;  // `status` and `description` are this agent's answers.
  HostStatus status;
  HostDescription description;
  std::string job_cgroup;  // where the test binding was confined
  std::vector<SchedulerCount> counts;
};

void check_config(CheckContext& context, Report& report);
void check_socket(CheckContext& context, Report& report);
void check_cgroup(CheckContext& context, Report& report);
void check_binding(CheckContext& context, Report& report);
void check_delegation(CheckContext& context, Report& report);
void check_slurm(CheckContext& context, Report& report);
void check_pbs(CheckContext& context, Report& report);
void check_gridengine(CheckContext& context, Report& report);
void check_count(CheckContext& context, Report& report);
void check_rivals(CheckContext& context, Report& report);

}  // namespace bindd::cli
