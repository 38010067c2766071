// Each binding's command, and the CPU time that it has used. The meter takes notes when processes
// come and go, and otherwise reads the kernel only when it is asked.
//
// A v2 cgroup counts all that ever ran in it. Without such a cgroup, the meter adds up the attached
// processes and their descendants. The time is unknown once one of them has vanished unread.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/enforce/usage.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct JobCommand {
  std::string words;
  uid_t user = 0;
  // The last reading found the process, so `words` is not a remembered value.
  bool is_current = false;
};

struct Usage {
  JobCommand command;
  std::optional<Milliseconds> cpu_time;  // includes the binding's descendants
};

class UsageMeter {
 public:
  explicit UsageMeter(const Ledger& ledger) : ledger_(ledger) {}

  // The readings that cannot be sliced give up after 1,024 files for each user, unless they are for
  // root's own call. The count starts again with each call or event.
  void restart_count() { files_read_.clear(); }
  void set_patient(bool is_patient) { is_patient_ = is_patient; }

  void note_attachment(const Binding& binding, const ProcessId& process, Moment now);
  void note_processes(const Binding& binding);
  // Starts to meter a binding that an earlier agent left.
  void recover(const Binding& binding);

  // A reading goes a file at a time, since a job may have thousands of processes.
  struct Reading {
    std::optional<Milliseconds> sum;    // the time found so far, without the walk's time
    std::vector<GrantNumber> accounts;  // the accounts that are yet to be added
    CpuTimeWalk walk;

    std::optional<Milliseconds> cpu_time() const;
  };
  Reading begin_reading(const Binding& binding);
  // Takes one step. Returns false once the reading is complete.
  bool go_on(Reading& reading);
  JobCommand read_command(const Binding& binding);

  // Reads a binding for the last time, without slices. Its descendants must be finished first.
  Usage finish(const Binding& binding);

 private:
  // An empty value means that the time is unknown.
  using Time = std::optional<Milliseconds>;

  struct Account {
    GrantNumber parent = kNoGrant;
    // the nearest ancestor whose own time includes this binding's
    GrantNumber counted_by = kNoGrant;
    JobCommand command;
    std::vector<ProcessId> roots;  // No root process descends from another.
    Time settled = 0;              // the time of ended roots, less all time used before attachment
    std::string cgroup;
    Time cgroup_before = 0;
    Time cgroup_latest;    // A scheduler may remove its cgroup before it releases the job.
    Time descendants = 0;  // the time of the descendant bindings that have ended
  };

  Account& account_of(const Binding& binding);
  GrantNumber ancestor_counting(const Binding& binding, const ProcessId& process);
  static bool has_counter(Account& account);
  static void refresh_command(Account& account, const Binding& binding);
  static void add_own_time(Reading& reading, Account& account);
  void hurry(CpuTimeWalk& walk, uid_t owner);
  Time quick_time_of(const ProcessId& process, uid_t owner);

  const Ledger& ledger_;
  ProcessTree tree_;
  bool is_patient_ = false;
  std::map<uid_t, size_t> files_read_;
  std::map<GrantNumber, Account>
      accounts_;  // for bindings that have had processes, and their ancestors
};

}  // namespace bindd
