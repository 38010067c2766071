// What holds with masks and with cgroups alike.
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/pause.h"
#include "agent/enforce/process.h"
#include "tests/unit/enforce/real_host.h"

namespace bindd {
namespace {

using Method = AttachOptions::Method;

class ControllerTest : public RealHostTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { start(GetParam()); }
  static std::string job(GrantNumber grant) { return fmt::format("job-{}-{}", getpid(), grant); }
};

INSTANTIATE_TEST_SUITE_P(, ControllerTest, testing::Values("affinity", "cgroup"),
                         [](const auto& test) { return std::string(test.param); });

void wait_for_end_of_input() {
  char byte = 0;
  while (read(STDIN_FILENO, &byte, 1) > 0) {
  }
}

// While it exists, this process can open no file.
class NoDescriptors {
 public:
  NoDescriptors() {
    getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit lowered{3, before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &lowered), 0);
  }
  ~NoDescriptors() { setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST_P(ControllerTest, WidensEveryThreadOfAPinnedProcess) {
  const Child child([&] {
    if (!set_affinity(0, first_)) return;
    const std::jthread one(wait_for_end_of_input);
    const std::jthread two(wait_for_end_of_input);
    write_all(STDOUT_FILENO, "ready\n");
  });
  ASSERT_EQ(child.read_line(), "ready");
  const Result<Attached> attached = attach(1, both_, child);
  ASSERT_TRUE(ok(attached));
  EXPECT_EQ(to_string(attached->enforcement), GetParam());
  EXPECT_GE(threads_of(child.pid()).size(), 3);
  for (const pid_t thread : threads_of(child.pid())) EXPECT_EQ(mask_of(thread), both_);
}

TEST_P(ControllerTest, BindsDescendantsAndKnowsTheirGrant) {
  const Child child = Child::shell("(cat <&3 & echo $!; wait) & wait");
  const pid_t grandchild = child.read_pid();
  ASSERT_TRUE(ok(attach(1, second_, child)));
  EXPECT_EQ(mask_of(grandchild), second_);
  EXPECT_EQ(tracker_->grant_of(*tracker_->identify(grandchild)), 1);
  EXPECT_EQ(tracker_->grant_of(*tracker_->identify(getpid())), std::nullopt);
}

int64_t reads_so_far() {
  const std::string counts = *read_file("/proc/thread-self/io");
  return std::stoll(counts.substr(counts.find("syscr:") + 6));
}

TEST_P(ControllerTest, AWalkReadsOnlyAFewFilesBetweenTwoPauses) {
  const Child child = Child::shell("for i in $(seq 400); do cat <&3 & done; echo ready; wait");
  ASSERT_EQ(child.read_line(), "ready");
  int64_t last = reads_so_far();
  int64_t most = 0;
  const auto note_reads = [&] {
    const int64_t reads = reads_so_far();
    most = std::max(most, reads - std::exchange(last, reads));
  };
  const Pauses pauses(note_reads);
  const Walk walk([](GrantNumber /*grant*/) { return true; });

  ASSERT_TRUE(ok(attach(1, first_, child, {.on_behalf_of = getuid()})));
  ASSERT_TRUE(ok(controller_->apply({.grant = 1, .cpus = second_})));
  const Result<std::vector<ProcessStat>> processes = tracker_->processes_of(1);
  ASSERT_EQ(processes->size(), 401);
  EXPECT_EQ(mask_of(processes->back().id.pid), second_);
  ASSERT_TRUE(ok(controller_->evict(1, {.cpus = first_})));
  EXPECT_EQ(mask_of(processes->back().id.pid), first_);
  note_reads();
  EXPECT_LT(most, 400);
}

TEST_P(ControllerTest, APausedWalkKeepsItsProcessesAndHearsOfTheirEndLater) {
  Child walked = Child::shell("exec cat");
  const Child arriving = Child::shell("exec cat");
  const Child other = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, walked)));
  const auto is_kept = [&](const Child& child) {
    const Result<Attached> attached = attach(2, second_, child);
    return !attached && must_wait_for_walk(attached.error());
  };
  {
    const Pauses pauses([&] {
      EXPECT_TRUE(is_kept(walked));
      EXPECT_TRUE(is_kept(arriving));
      EXPECT_TRUE(ok(attach(2, second_, other)));
      walked.close_input();
      walked.wait();
      EXPECT_EQ(std::ranges::count(tracker_->take_events(), 1), 0);
      EXPECT_EQ(tracker_->watched(1).size(), 1);
    });
    const Walk walk([](GrantNumber grant) { return grant == 1; });
    ASSERT_TRUE(ok(keep_for_walk(arriving.pid())));
    while (!has_paused()) count_step();
  }
  EXPECT_TRUE(event_until_empty(1));
  EXPECT_TRUE(ok(attach(2, second_, arriving)));
}

TEST_P(ControllerTest, ReportsTheEndByEvent) {
  Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, child)));
  EXPECT_TRUE(tracker_->has_processes(1));
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, IsSilentWhileAJobRuns) {
  const Child child = Child::shell("while read -r line; do /bin/echo $line; done");
  ASSERT_TRUE(ok(attach(1, first_, child, {.method = Method::kMaskOnly})));
  child.say("forked");
  ASSERT_EQ(child.read_line(), "forked");
  pollfd events{tracker_->event_fd(), POLLIN, 0};
  EXPECT_EQ(poll(&events, 1, 0), 0);
}

TEST_P(ControllerTest, ADaemonisedSurvivorKeepsTheGrant) {
  Child child = Child::shell("read -r go; (setsid sh -c 'echo $$; exec cat' <&3 &)", job(1));
  ASSERT_TRUE(ok(attach(1, first_, child, {.is_caller = true})));
  child.say("go");
  const ProcessId survivor = *tracker_->identify(child.read_pid());
  child.wait();
  tracker_->take_events();
  EXPECT_TRUE(tracker_->has_processes(1));
  EXPECT_EQ(tracker_->grant_of(survivor), 1);
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, AnOrphanOfAProcessGroupKeepsTheGrantWithoutAnyVariable) {
  Child child([] {
    setsid();
    execl("/bin/sh", "sh", "-c", "exec 3<&0; read -r go; env -i cat <&3 & echo $!", nullptr);
  });
  ASSERT_TRUE(ok(attach(1, both_, child)));
  child.say("go");
  ASSERT_GT(child.read_pid(), 0);
  child.wait();
  EXPECT_TRUE(tracker_->has_processes(1));
}

TEST_P(ControllerTest, AYoungerSiblingOnTheSameCpusIsNoSurvivor) {
  Child child = Child::shell("exec cat", job(1));
  ASSERT_TRUE(ok(attach(1, both_, child)));
  const Child sibling = Child::shell("echo ready; exec cat");
  ASSERT_EQ(sibling.read_line(), "ready");
  ASSERT_TRUE(ok(set_affinity(sibling.pid(), first_)));
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, NeverTouchesTheReuserOfAPid) {
  const Child child = Child::shell("exec cat");
  const CpuSet before = mask_of(child.pid());
  const ProcessId earlier{child.pid(), child.id().start_time - 1};
  const Result<Attached> attached = controller_->attach({1, first_}, earlier, {});
  ASSERT_FALSE(attached);
  EXPECT_EQ(attached.error().kind, ErrorKind::kNotFound);
  controller_->recover({1, first_}, {&earlier, 1});
  EXPECT_TRUE(ok(controller_->apply({1, first_})));
  EXPECT_EQ(mask_of(child.pid()), before);
}

TEST_P(ControllerTest, AFailedAttachmentLeavesAllAsItWas) {
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(set_affinity(child.pid(), second_)));
  const std::string cgroup = cgroup_of(child.pid());
  const Result<Attached> attached = attach(1, first_, child, {.slot = cpus("60000")});
  ASSERT_FALSE(attached);
  EXPECT_EQ(attached.error().kind, ErrorKind::kEnforcement);
  EXPECT_EQ(mask_of(child.pid()), second_);
  EXPECT_EQ(cgroup_of(child.pid()), cgroup);
  EXPECT_FALSE(tracker_->has_processes(1));
  EXPECT_EQ(controller_->cgroup_of(1), CgroupRecord{});
  EXPECT_TRUE(tracker_->watched(1).empty());
}

TEST_P(ControllerTest, AnotherControllersFailureComesBeforeAnyChange) {
  const Child child = Child::shell("exec cat");
  const CpuSet before = mask_of(child.pid());
  std::string offered;
  const auto refuse = [&](const CgroupRecord& cgroup) -> Result<> {
    offered = cgroup.directory;
    EXPECT_EQ(mask_of(child.pid()), before);
    return Error{ErrorKind::kEnforcement, "the limit did not take"};
  };
  const Result<Attached> attached = attach(1, first_, child, {.before_entry = refuse});
  ASSERT_FALSE(attached);
  EXPECT_EQ(attached.error().message, "the limit did not take");
  EXPECT_EQ(offered, root_.empty() ? "" : root_ + "/grant-1");
  EXPECT_EQ(controller_->cgroup_of(1), CgroupRecord{});
  EXPECT_EQ(mask_of(child.pid()), before);
  EXPECT_FALSE(tracker_->has_processes(1));
}

TEST_P(ControllerTest, RefusesAnotherUsersProcess) {
  const Child child = Child::shell("exec cat");
  const Result<Attached> attached = attach(1, first_, child, {.on_behalf_of = getuid() + 1});
  ASSERT_FALSE(attached);
  EXPECT_EQ(attached.error().kind, ErrorKind::kDenied);
}

TEST_P(ControllerTest, AProcessLeavesItsGrantForAnother) {
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, both_, child)));
  ASSERT_TRUE(ok(attach(2, second_, child)));
  EXPECT_EQ(tracker_->grant_of(child.id()), 2);
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, ApplyingMovesAJobAndKeepsItsSlots) {
  const Child whole = Child::shell("exec cat");
  const Child rank = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, both_, whole)));
  ASSERT_TRUE(ok(attach(1, both_, rank, {.slot = second_})));
  ASSERT_TRUE(ok(controller_->apply({1, first_})));
  EXPECT_EQ(mask_of(whole.pid()), first_);
  EXPECT_EQ(mask_of(rank.pid()), first_);
  ASSERT_TRUE(ok(controller_->apply({1, both_})));
  EXPECT_EQ(mask_of(whole.pid()), both_);
  EXPECT_EQ(mask_of(rank.pid()), second_);
}

TEST_P(ControllerTest, ApplyingUndoesAnEscapeButNotANarrowing) {
  const Child escaper = Child::shell("exec cat");
  const Child narrower = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, escaper)));
  ASSERT_TRUE(ok(attach(2, both_, narrower)));
  ASSERT_TRUE(ok(set_affinity(escaper.pid(), both_)));
  ASSERT_TRUE(ok(set_affinity(narrower.pid(), second_)));
  ASSERT_TRUE(ok(controller_->apply({1, first_})));
  ASSERT_TRUE(ok(controller_->apply({2, both_})));
  EXPECT_EQ(mask_of(escaper.pid()), first_);
  EXPECT_EQ(mask_of(narrower.pid()), second_);
}

TEST_P(ControllerTest, EvictionMovesProcessesOffAndLetsThemGo) {
  const Child child = Child::shell("cat <&3 & echo $!; wait");
  const pid_t descendant = child.read_pid();
  ASSERT_TRUE(ok(attach(1, first_, child)));
  ASSERT_TRUE(ok(controller_->evict(1, {second_})));
  EXPECT_FALSE(tracker_->has_processes(1));
  forget(1);
  EXPECT_EQ(mask_of(child.pid()), second_);
  EXPECT_EQ(mask_of(descendant), second_);
  EXPECT_TRUE(controller_->find_cgroups().empty());
}

TEST_P(ControllerTest, AGrantIsRecoveredAfterARestart) {
  Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, child)));
  const CgroupRecord cgroup = controller_->cgroup_of(1);
  const std::vector<ProcessId> watched = tracker_->watched(1);
  ASSERT_NO_FATAL_FAILURE(restart(GetParam()));
  controller_->recover({.grant = 1, .cpus = first_, .cgroup = cgroup}, watched);
  EXPECT_EQ(controller_->cgroup_of(1), cgroup);
  EXPECT_EQ(tracker_->watched(1), watched);
  EXPECT_EQ(tracker_->grant_of(child.id()), 1);
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, ASurvivorKeepsTheGrantWhileNoFileCanBeOpened) {
  Child child = Child::shell("read -r go; (setsid sh -c 'echo $$; exec cat' <&3 &)", job(1));
  ASSERT_TRUE(ok(attach(1, first_, child, {.is_caller = true})));
  ASSERT_TRUE(tracker_->has_processes(1));
  child.say("go");
  const pid_t survivor = child.read_pid();
  child.wait();
  {
    const NoDescriptors shortage;
    tracker_->take_events();
    EXPECT_TRUE(tracker_->has_processes(1));
    EXPECT_EQ(tracker_->identify(survivor).error().kind, ErrorKind::kEnforcement);
    EXPECT_FALSE(controller_->apply({1, second_}));
    EXPECT_FALSE(controller_->evict(1, {second_}));
    EXPECT_TRUE(tracker_->has_processes(1));
  }
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, AGrantIsRecoveredWhileNoFileCanBeOpened) {
  Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, child)));
  const CgroupRecord cgroup = controller_->cgroup_of(1);
  const std::vector<ProcessId> watched = tracker_->watched(1);
  ASSERT_NO_FATAL_FAILURE(restart(GetParam()));
  {
    const NoDescriptors shortage;
    controller_->recover({.grant = 1, .cpus = first_, .cgroup = cgroup}, watched);
    EXPECT_TRUE(tracker_->has_processes(1));
    EXPECT_EQ(tracker_->watched(1), watched);
    EXPECT_EQ(tracker_->watch_anchor(1, {.process = child.id()}).error().kind,
              ErrorKind::kEnforcement);
  }
  EXPECT_TRUE(event_until(1, [&] { return tracker_->has_processes(1); }));
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, WatchingChangesNothing) {
  Child child = Child::shell("exec cat");
  const CpuSet before = mask_of(child.pid());
  const Result<Attached> attached = attach(1, first_, child, {.method = Method::kWatchOnly});
  ASSERT_TRUE(ok(attached));
  EXPECT_EQ(attached->enforcement, Enforcement::kNone);
  EXPECT_TRUE(ok(controller_->apply({1, first_})));
  EXPECT_EQ(mask_of(child.pid()), before);
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

TEST_P(ControllerTest, AProcessAnchorEndsByEvent) {
  Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(tracker_->watch_anchor(1, {.process = child.id()})));
  EXPECT_FALSE(tracker_->anchor_gone(1));
  child.close_input();
  EXPECT_TRUE(event_until(1, [&] { return tracker_->anchor_gone(1); }));
  EXPECT_FALSE(tracker_->watch_anchor(2, {.process = child.id()}));
}

TEST_F(RealHostTest, ModeNoneWatchesButBindsNothing) {
  ASSERT_NO_FATAL_FAILURE(restart("none"));
  Child child = Child::shell("exec cat");
  const CpuSet before = mask_of(child.pid());
  ASSERT_TRUE(ok(attach(1, cpus("500-503"), child)));
  EXPECT_TRUE(tracker_->has_processes(1));
  EXPECT_EQ(mask_of(child.pid()), before);
  child.close_input();
  EXPECT_TRUE(event_until_empty(1));
}

}  // namespace
}  // namespace bindd
