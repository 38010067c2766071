// A store and a kernel that live in memory, can be told to fail, and outlive a service.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/enforce/cpu_controller.h"
#include "agent/enforce/process_tracker.h"
#include "agent/ledger/journal.h"
#include "agent/ledger/store.h"

namespace bindd {

// It keeps real journal text, so that what is recovered has been through the format.
struct FakeStore final : Store {
  Stored load(Moment now) override {
    if (bindings.empty()) return {};
    JournalContents journal = read_journal(bindings, now);
    return {std::move(journal.ledger), read_journal(reservations, now).ledger,
            !journal.damage.empty(), std::move(journal.last_lines)};
  }

  Result<> record(const Ledger& /*ledger*/, const Transaction& change, Urgency urgency) override {
    if (is_full) {
      behind |= urgency == Urgency::kFact;
      return urgency == Urgency::kFact ? Result<>(Done{}) : Error{ErrorKind::kBusy, "disk full"};
    }
    if (change.touches_bindings()) bindings += journal_line(JournalKind::kBindings, change);
    if (change.touches_reservations())
      reservations += journal_line(JournalKind::kReservations, change);
    return Done{};
  }

  bool is_behind() const override { return behind; }

  Result<> restore(const Ledger& ledger) override {
    if (is_full) return Error{ErrorKind::kBusy, "disk full"};
    bindings = journal_snapshot(JournalKind::kBindings, ledger, "boot");
    reservations = journal_snapshot(JournalKind::kReservations, ledger, "");
    behind = false;
    return Done{};
  }

  std::string bindings;
  std::string reservations;
  bool is_full = false;
  bool behind = false;
};

// Each grant that has processes has a cgroup, and each process has that cgroup's CPUs.
struct FakeKernel final : ProcessTracker, CpuController {
  Result<ProcessId> identify(pid_t pid) override {
    if (dead.contains(pid)) return Error{ErrorKind::kNotFound, "no such process"};
    return ProcessId{pid, 1};
  }
  std::optional<GrantNumber> grant_of(const ProcessId& process) override {
    return grants.contains(process.pid) ? std::optional(grants[process.pid]) : std::nullopt;
  }
  std::vector<ProcessId> watched(GrantNumber grant) const override {
    std::vector<ProcessId> found;
    for (const auto& [pid, its_grant] : grants) {
      if (its_grant == grant) found.push_back({pid, 1});
    }
    return found;
  }
  Result<std::vector<ProcessStat>> processes_of(GrantNumber grant) override {
    std::vector<ProcessStat> found;
    for (const ProcessId& process : watched(grant))
      found.push_back({.id = process, .state = stopped.contains(process.pid) ? 'T' : 'R'});
    return found;
  }
  Result<> watch_anchor(GrantNumber grant, const Anchor& anchor) override {
    BINDD_TRY(identify(anchor.process->pid));
    if (refuses) return Error{ErrorKind::kEnforcement, "no descriptor"};
    anchors[grant] = anchor.process->pid;
    return Done{};
  }
  void adopt_anchor(GrantNumber grant, const Anchor& anchor) override {
    anchors[grant] = anchor.process->pid;
  }
  bool anchor_gone(GrantNumber grant) override {
    return anchors.contains(grant) && dead.contains(anchors[grant]);
  }
  bool has_processes(GrantNumber grant) override { return !watched(grant).empty(); }
  void forget(GrantNumber grant) override { anchors.erase(grant); }
  int event_fd() const override { return -1; }
  std::vector<GrantNumber> take_events() override { return std::exchange(news, {}); }
  std::vector<GrantNumber> unsure() const override { return unnoticed; }

  Enforcement strongest() const override { return Enforcement::kCgroup; }
  std::optional<CpuSet> cpuset_of(const ProcessId& /*process*/) override { return std::nullopt; }
  CgroupRecord cgroup_of(GrantNumber grant) const override {
    return cgroups.contains(grant) ? CgroupRecord{fmt::format("/grant-{}", grant)} : CgroupRecord{};
  }
  std::optional<CgroupRecord> cgroup_to_take(GrantNumber /*grant*/, const ProcessId& /*process*/,
                                             const AttachOptions& /*options*/) override {
    return CgroupRecord{"/theirs", true, CpuSet::range(0, 63)};
  }
  Result<Attached> attach(const Confinement& confinement, const ProcessId& process,
                          const AttachOptions& options) override {
    if (before_attaching) before_attaching();
    BINDD_TRY(options.before_entry({fmt::format("/grant-{}", confinement.grant)}));
    if (refuses) return Error{ErrorKind::kEnforcement, "the cpuset did not take"};
    cgroups[confinement.grant] = confinement;
    grants[process.pid] = confinement.grant;
    return Attached{Enforcement::kCgroup};
  }
  Result<> apply(const Confinement& confinement) override {
    if (!cgroups.contains(confinement.grant)) return Done{};
    if (stuck == confinement.grant && cgroups[stuck].cpus != confinement.cpus) {
      return Error{ErrorKind::kEnforcement, "the cpuset did not take"};
    }
    cgroups[confinement.grant] = confinement;
    return Done{};
  }
  Origin origin_of(const ProcessId& process) override { return {process, CpuSet::range(0, 63)}; }
  Result<> detach(GrantNumber /*grant*/, const Origin& origin) override {
    grants.erase(origin.process->pid);
    return Done{};
  }
  Result<> evict(GrantNumber grant, const Eviction& /*eviction*/) override {
    std::erase_if(grants, [&](const auto& entry) { return entry.second == grant; });
    return Done{};
  }
  void remove(GrantNumber grant) override { cgroups.erase(grant); }
  void recover(const Confinement& /*confinement*/,
               std::span<const ProcessId> /*processes*/) override {}
  std::vector<FoundCgroup> find_cgroups() override {
    std::vector<FoundCgroup> found;
    for (const auto& [grant, confinement] : cgroups) {
      if (has_processes(grant)) found.push_back({confinement, cgroup_of(grant)});
    }
    return found;
  }

  void end_unnoticed(int pid) {
    if (grants.contains(pid)) unnoticed.push_back(grants[pid]);
    dead.insert(pid);
    grants.erase(pid);
  }
  void end(int pid) {
    if (grants.contains(pid)) news.push_back(grants[pid]);
    end_unnoticed(pid);
  }
  std::string cpus_of(int pid) const { return cgroups.at(grants.at(pid)).cpus.to_string(); }

  std::map<int, GrantNumber> grants;  // by pid
  std::map<GrantNumber, Confinement> cgroups;
  std::map<GrantNumber, int> anchors;
  std::set<int> dead;
  std::set<int> stopped;
  std::vector<GrantNumber> news;
  std::vector<GrantNumber> unnoticed;
  bool refuses = false;
  GrantNumber stuck = 0;  // its cgroup cannot be moved
  std::function<void()> before_attaching;
};

}  // namespace bindd
