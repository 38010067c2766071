// The doctor's checks. Each adds what it finds to a report, and every fault comes with its fix.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/cli/agent.h"
#include "agent/config/config.h"

namespace bindd::cli {

struct Diagnosis {
  std::string_view check;
  std::string_view status;  // ok, fault or skipped
  std::string detail;
  std::string fix;
};

// What one check has to say.
class Report {
 public:
  explicit Report(std::string_view check) : check_(check) {}

  void fault(std::string detail, std::string fix);
  void skip(std::string why);
  // Says nothing if the check has found a fault.
  void ok(std::string detail);

  const std::vector<Diagnosis>& diagnoses() const { return diagnoses_; }

 private:
  std::string_view check_;
  std::vector<Diagnosis> diagnoses_;
};

// How many CPUs a scheduler believes that it may give out on this host.
struct SchedulerCount {
  std::string scheduler;
  int64_t threads = 0;  // what it counts if the site's scheduler_cpu is "thread"
  int64_t cores = 0;    // and if that is "core"
  std::string setting;  // where to change it
};

// What the checks know of the host. Each may use what those before it have learnt.
struct Patient {
  std::string host;
  std::string slurm_conf;  // these three are empty for the usual places
  std::string pbs_conf;
  std::string qconf;

  Config config = default_config();
  std::optional<Agent> agent;
  json::object status;
  std::string job_cgroup;  // where the test binding was confined
  std::vector<SchedulerCount> counts;
};

void check_config(Patient& patient, Report& report);
void check_socket(Patient& patient, Report& report);
void check_cgroup(Patient& patient, Report& report);
void check_binding(Patient& patient, Report& report);
void check_delegation(Patient& patient, Report& report);
void check_slurm(Patient& patient, Report& report);
void check_pbs(Patient& patient, Report& report);
void check_gridengine(Patient& patient, Report& report);
void check_count(Patient& patient, Report& report);
void check_rivals(Patient& patient, Report& report);

}  // namespace bindd::cli
