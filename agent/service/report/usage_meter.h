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

#include "agent/enforce/process_tree.h"
#include "agent/ledger/ledger.h"

namespace bindd {

struct Usage {
  std::string command;
  uid_t command_user = 0;
  std::optional<Milliseconds> cpu_time;  // with that of its descendants
};

class UsageMeter {
 public:
  explicit UsageMeter(const Ledger& ledger) : ledger_(ledger) {}

  void note_attachment(const Binding& binding, const ProcessId& process, Moment now);
  void note_processes(const Binding& binding);
  // For a binding that an earlier agent left.
  void recover(const Binding& binding);

  Usage read(const Binding& binding);
  // The same, for the last time. A binding's descendants must come before it.
  Usage finish(const Binding& binding);

 private:
  // Nothing stands for a time that is unknown.
  using Time = std::optional<Milliseconds>;

  struct Account {
    GrantNumber parent = kNoGrant;
    GrantNumber counted_by = kNoGrant;  // the nearest ancestor whose own time includes this one's
    std::string command;
    uid_t command_user = 0;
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
  Time own_time(Account& account);

  const Ledger& ledger_;
  ProcessTree tree_;
  std::map<GrantNumber, Account>
      accounts_;  // of those that have had processes, and their ancestors
};

}  // namespace bindd
