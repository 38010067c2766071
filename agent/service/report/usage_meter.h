// Each binding's command, and the CPU time that it has used. The meter takes notes when processes
// come and go, and otherwise reads the kernel only when it is asked.
//
// A v2 cgroup counts all that ever ran in it. Without one, the time is that of the attached
// processes and their descendants, and it is unknown once one of those has vanished unread.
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
  bool is_current = false;  // the last reading found the process, so the words are not from memory
};

struct Usage {
  JobCommand command;
  std::optional<Milliseconds> cpu_time;  // with that of its descendants
};

class UsageMeter {
 public:
  explicit UsageMeter(const Ledger& ledger) : ledger_(ledger) {}

  // A reading that cannot be sliced gives up after 1,024 files, unless it is for root's own call.
  void set_patient(bool is_patient) { is_patient_ = is_patient; }

  void note_attachment(const Binding& binding, const ProcessId& process, Moment now);
  void note_processes(const Binding& binding);
  // For a binding that an earlier agent left.
  void recover(const Binding& binding);

  // A reading goes a file at a time, since a job may have thousands of processes.
  struct Reading {
    std::optional<Milliseconds> sum;    // without the walk's
    std::vector<GrantNumber> accounts;  // that are yet to be added
    CpuTimeWalk walk;

    std::optional<Milliseconds> cpu_time() const;
  };
  Reading begin_reading(const Binding& binding);
  // False once the reading is whole.
  bool go_on(Reading& reading);
  JobCommand read_command(const Binding& binding);

  // Reads a binding for the last time, and at once. Its descendants must come before it.
  Usage finish(const Binding& binding);

 private:
  // Nothing stands for a time that is unknown.
  using Time = std::optional<Milliseconds>;

  struct Account {
    GrantNumber parent = kNoGrant;
    GrantNumber counted_by = kNoGrant;  // the nearest ancestor whose own time includes this one's
    JobCommand command;
    std::vector<ProcessId> roots;  // none descends from another
    Time settled = 0;              // of the roots that are gone, less what all had used beforehand
    std::string cgroup;
    Time cgroup_before = 0;
    Time cgroup_latest;    // a scheduler may remove its cgroup before it releases the job
    Time descendants = 0;  // of those that have ended
  };

  Account& account_of(const Binding& binding);
  GrantNumber ancestor_counting(const Binding& binding, const ProcessId& process);
  static bool has_counter(Account& account);
  static void refresh_command(Account& account, const Binding& binding);
  static void add_own_time(Reading& reading, Account& account);
  void hurry(CpuTimeWalk& walk) const;
  Time quick_time_of(const ProcessId& process);

  const Ledger& ledger_;
  ProcessTree tree_;
  bool is_patient_ = false;
  std::map<GrantNumber, Account>
      accounts_;  // of those that have had processes, and their ancestors
};

}  // namespace bindd
