// What only cgroups do.
#include <cstdlib>
#include <filesystem>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/host_cpus.h"
#include "agent/enforce/usage.h"
#include "cgroup/choose_controller.h"
#include "cgroup/cpuset.h"
#include "cgroup/restrictions.h"
#include "cgroup/tenancy.h"
#include "tests/unit/enforce/real_host.h"

namespace bindd {
namespace {

using Method = AttachOptions::Method;

class CgroupTest : public RealHostTest {
 protected:
  void SetUp() override { start("cgroup"); }
  CpuSet effective(const std::string& directory) { return *hierarchy_.effective_cpus(directory); }
};

TEST_F(CgroupTest, AJobThatAsksForEveryCpuStaysInside) {
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(7, second_, child)));
  ASSERT_TRUE(ok(set_affinity(child.pid(), online_cpus())));
  EXPECT_EQ(mask_of(child.pid()), second_);
  EXPECT_EQ(cgroup_of(child.pid()), root_ + "/grant-7");
  EXPECT_EQ(controller_->cpuset_of(child.id()), second_);
}

// The limit is noted by hand, since a host with one NUMA node has none to carry.
TEST_F(CgroupTest, ALimitOfNumaNodesOutlastsAMoveToAnotherGrantAndAResize) {
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, child)));
  const CpuSet limit = *hierarchy_.effective_mems(root_ + "/grant-1");
  ASSERT_TRUE(keep_mems_limit(hierarchy_, root_ + "/grant-1", limit));
  ASSERT_TRUE(ok(attach(2, first_, child)));
  ASSERT_TRUE(ok(controller_->apply({.grant = 2, .cpus = second_, .mems = cpus("1023")})));
  EXPECT_EQ(*hierarchy_.effective_mems(root_ + "/grant-2"), limit);
  EXPECT_EQ(mask_of(child.pid()), second_);
}

TEST_F(CgroupTest, ForgettingRemovesTheCgroup) {
  Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, child)));
  child.close_input();
  ASSERT_TRUE(event_until_empty(1));
  forget(1);
  EXPECT_FALSE(exists(root_ + "/grant-1"));
}

TEST_F(CgroupTest, LiveCgroupsAreFoundWithoutAJournal) {
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(3, second_, child)));
  const std::string empty = make_cgroup("grant-4");
  ASSERT_NO_FATAL_FAILURE(restart("cgroup"));
  const std::vector<FoundCgroup> found = controller_->find_cgroups();
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].confinement.grant, 3);
  EXPECT_EQ(found[0].confinement.cpus, second_);
  EXPECT_EQ(found[0].confinement.note, "note 3");
  EXPECT_FALSE(exists(empty));
  controller_->recover({.grant = 3, .cpus = second_, .cgroup = found[0].cgroup}, {});
  EXPECT_EQ(tracker_->grant_of(child.id()), 3);
}

TEST_F(CgroupTest, AnAgentWithOtherStateSeesNoneOfOurs) {
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, child)));
  const Result<Enforcers> other =
      choose_controller({"cgroup", "", fmt::format("/other-{}", getpid())});
  ASSERT_TRUE(ok(other));
  EXPECT_TRUE(other->cpus->find_cgroups().empty());
}

TEST_F(CgroupTest, AReusedGrantNumberDoesNotAdoptOldProcesses) {
  const Child old = Child::shell("exec cat");
  const Child young = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, first_, old)));
  ASSERT_NO_FATAL_FAILURE(restart("cgroup"));
  ASSERT_TRUE(ok(attach(1, second_, young)));
  EXPECT_EQ(mask_of(old.pid()), first_);
  EXPECT_EQ(tracker_->grant_of(old.id()), std::nullopt);
}

TEST_F(CgroupTest, AProcessStaysInASchedulersCgroup) {
  const Child child = Child::shell("exec cat");
  const std::string job = make_cgroup("job_12");
  ASSERT_TRUE(ok(move_process(child.pid(), job)));
  const Result<Attached> attached = attach(1, second_, child);
  ASSERT_TRUE(ok(attached));
  EXPECT_EQ(attached->enforcement, Enforcement::kAffinity);
  EXPECT_TRUE(contains(attached->warning, "Slurm")) << attached->warning;
  EXPECT_EQ(cgroup_of(child.pid()), job);
  EXPECT_EQ(mask_of(child.pid()), second_);
}

TEST_F(CgroupTest, ConfinesAnAncestorInPlaceAndRestoresIt) {
  const Child child = Child::shell("exec cat");
  const std::string job = make_cgroup("job_12");
  const std::string step = make_cgroup("job_12/step_0");
  const CpuSet before = effective(job);
  ASSERT_TRUE(ok(move_process(child.pid(), step)));
  const Result<Attached> attached =
      attach(1, second_, child, {.method = Method::kInPlace, .cgroup = job});
  ASSERT_TRUE(ok(attached));
  EXPECT_EQ(attached->enforcement, Enforcement::kCgroup);
  EXPECT_EQ(cgroup_of(child.pid()), step);
  EXPECT_EQ(effective(step), second_);
  EXPECT_EQ(tracker_->grant_of(child.id()), 1);

  const CgroupRecord cgroup = controller_->cgroup_of(1);
  const std::vector<ProcessId> watched = tracker_->watched(1);
  ASSERT_NO_FATAL_FAILURE(restart("cgroup"));
  controller_->recover({.grant = 1, .cpus = second_, .cgroup = cgroup}, watched);
  forget(1);
  EXPECT_EQ(effective(step), before);
}

TEST_F(CgroupTest, SaysBeforehandWhichCgroupItWouldConfineInPlace) {
  const Child child = Child::shell("exec cat");
  const AttachOptions in_place{.method = Method::kInPlace};
  const std::string job = make_cgroup("job_12");
  const CpuSet before = effective(job);
  ASSERT_TRUE(ok(move_process(child.pid(), job)));
  EXPECT_EQ(controller_->cgroup_to_take(1, child.id(), {}), std::nullopt);
  const std::optional<CgroupRecord> record = controller_->cgroup_to_take(1, child.id(), in_place);
  EXPECT_EQ(record, (CgroupRecord{job, true, before}));
  EXPECT_EQ(effective(job), before);

  ASSERT_TRUE(ok(attach(1, second_, child, in_place)));
  EXPECT_EQ(controller_->cgroup_of(1), record);
  EXPECT_EQ(controller_->cgroup_to_take(1, child.id(), in_place), std::nullopt);
  EXPECT_EQ(controller_->cgroup_to_take(2, child.id(), in_place), std::nullopt);
}

TEST_F(CgroupTest, AnAttachmentThatWasOnlyJournaledCanBeDroppedOrRepeated) {
  const Child child = Child::shell("exec cat");
  const AttachOptions in_place{.method = Method::kInPlace};
  const std::string job = make_cgroup("job_12");
  const CpuSet before = effective(job);
  ASSERT_TRUE(ok(move_process(child.pid(), job)));
  const CgroupRecord record = controller_->cgroup_to_take(1, child.id(), in_place).value();

  controller_->recover({.grant = 1, .cpus = second_, .cgroup = record}, {});
  forget(1);
  EXPECT_EQ(effective(job), before);

  controller_->recover({.grant = 1, .cpus = second_, .cgroup = record}, {});
  const Result<Attached> attached = attach(1, second_, child, in_place);
  ASSERT_TRUE(ok(attached));
  EXPECT_EQ(attached->enforcement, Enforcement::kCgroup);
  EXPECT_EQ(effective(job), second_);
  forget(1);
  EXPECT_EQ(effective(job), before);
}

TEST_F(CgroupTest, AChildInsideAConfinedCgroupGetsMasks) {
  const Child child = Child::shell("exec cat");
  const std::string theirs = make_cgroup("theirs");
  ASSERT_TRUE(ok(move_process(child.pid(), theirs)));
  ASSERT_TRUE(ok(attach(1, both_, child, {.method = Method::kInPlace})));
  const Result<Attached> attached = attach(2, first_, child);
  ASSERT_TRUE(ok(attached));
  EXPECT_EQ(attached->enforcement, Enforcement::kAffinity);
  EXPECT_EQ(cgroup_of(child.pid()), theirs);
  EXPECT_EQ(tracker_->grant_of(child.id()), 2);
}

TEST_F(CgroupTest, InPlaceRefusesACgroupThatIsNotTheProcesss) {
  const Child child = Child::shell("exec cat");
  for (const std::string& cgroup : {make_cgroup("other"), hierarchy_.mount, root_ + "/../x"}) {
    const Result<Attached> attached =
        attach(1, first_, child, {.method = Method::kInPlace, .cgroup = cgroup});
    ASSERT_FALSE(attached) << cgroup;
    EXPECT_EQ(attached.error().kind, ErrorKind::kInvalid);
  }
}

TEST_F(CgroupTest, AParentThatLacksCpusIsNeverReportedAsACgroup) {
  const Child keeps_root = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(9, first_, keeps_root)));
  const std::string narrow = make_cgroup("narrow");
  ASSERT_TRUE(ok(write_list(hierarchy_, narrow, "cpuset.cpus", first_)));
  const Child child = Child::shell("exec cat");

  ASSERT_NO_FATAL_FAILURE(restart("cgroup", narrow));
  const Result<Attached> strict = attach(1, both_, child);
  ASSERT_FALSE(strict);
  EXPECT_TRUE(contains(strict.error().message, fmt::format("lacks CPU {}: widen", second_)))
      << strict.error().message;

  ASSERT_NO_FATAL_FAILURE(restart("auto", narrow.substr(hierarchy_.mount.size() + 1)));
  const Result<Attached> lenient = attach(1, both_, child);
  ASSERT_TRUE(ok(lenient));
  EXPECT_EQ(lenient->enforcement, Enforcement::kAffinity);
  EXPECT_TRUE(contains(lenient->warning, "lacks CPU")) << lenient->warning;
  EXPECT_EQ(effective(narrow), first_);
  EXPECT_TRUE(child_cgroups(narrow).empty());
}

TEST_F(CgroupTest, AUserGainsNoCpuAndLeavesNoCgroupOfRoots) {
  const Child child = Child::of_user(kNobody);
  child.read_line();
  const std::string limited = make_cgroup("limited");
  ASSERT_TRUE(ok(move_process(child.pid(), limited)));
  const Result<Attached> stays = attach(1, first_, child, {.on_behalf_of = kNobody});
  ASSERT_TRUE(ok(stays));
  EXPECT_EQ(stays->enforcement, Enforcement::kAffinity);
  EXPECT_EQ(cgroup_of(child.pid()), limited);

  ASSERT_TRUE(ok(attach(2, first_, child)));
  const Result<Attached> escape = attach(3, second_, child, {.on_behalf_of = kNobody});
  ASSERT_FALSE(escape);
  EXPECT_EQ(escape.error().kind, ErrorKind::kDenied);
  EXPECT_EQ(mask_of(child.pid()), first_);
}

TEST_F(CgroupTest, AUsersChildBindingIsACgroupAndEvictionReturnsToTheParent) {
  const Child child = Child::of_user(kNobody);
  child.read_line();
  ASSERT_TRUE(ok(attach(1, both_, child)));
  const Result<Attached> inner = attach(2, second_, child, {.on_behalf_of = kNobody});
  ASSERT_TRUE(ok(inner));
  EXPECT_EQ(inner->enforcement, Enforcement::kCgroup);
  ASSERT_TRUE(ok(controller_->evict(2, {both_, Confinement{.grant = 1, .cpus = both_}})));
  EXPECT_EQ(tracker_->grant_of(child.id()), 1);
  EXPECT_EQ(mask_of(child.pid()), both_);
}

TEST_F(CgroupTest, ApplyingRestoresWhatV1HotplugTakes) {
  if (hierarchy_.unified) GTEST_SKIP() << "cgroup v2 loses nothing";
  const Child child = Child::shell("exec cat");
  ASSERT_TRUE(ok(attach(1, both_, child)));
  const std::string cgroup = cgroup_of(child.pid());
  ASSERT_TRUE(ok(move_process(child.pid(), root_)));
  ASSERT_TRUE(ok(resize_cpuset(hierarchy_, root_, "cpuset.cpus", first_)));
  ASSERT_TRUE(ok(controller_->apply({1, both_})));
  EXPECT_EQ(cgroup_of(child.pid()), cgroup);
  EXPECT_EQ(mask_of(child.pid()), both_);
}

TEST_F(CgroupTest, ACgroupAnchorEndsByEventWhenItIsRemoved) {
  const std::string job = make_cgroup("job_1");
  const std::string other = make_cgroup("job_2");
  ASSERT_TRUE(ok(tracker_->watch_anchor(1, {.cgroup = job})));
  ASSERT_TRUE(ok(tracker_->watch_anchor(2, {.cgroup = other.substr(hierarchy_.mount.size())})));
  ASSERT_TRUE(remove_cgroup(job));
  make_cgroup("job_1");
  EXPECT_TRUE(event_until(1, [&] { return tracker_->anchor_gone(1); }));
  EXPECT_FALSE(tracker_->anchor_gone(2));
  forget(1);
  ASSERT_TRUE(remove_cgroup(other));
  EXPECT_TRUE(event_until(2, [&] { return tracker_->anchor_gone(2); }));
  EXPECT_FALSE(tracker_->watch_anchor(3, {.cgroup = "/tmp"}));
}

TEST(Tenancy, KnowsSchedulersByTheirCgroups) {
  for (const char* name :
       {"slurmstepd.scope", "node1_slurmstepd.scope", "slurm", "job_7", "pbs_jobs.service",
        "htcondor", "lsf", "docker-4f.scope", "kubepods.slice"}) {
    EXPECT_TRUE(manager_of(name)) << name;
  }
  for (const char* name :
       {"slurmd.service", "gridengine-exec.service", "docker.service", "session-3.scope",
        "user.slice", "jobs", "hpc.slice", "hpc-execd.service", "smartd.service"}) {
    EXPECT_FALSE(manager_of(name)) << name;
  }
}

TEST(MemoryUse, OnV1TheLimitOfACpusetLiesAtTheSamePathInTheHierarchyOfMemory) {
  std::string top = testing::TempDir() + "bindd-XXXXXX";
  ASSERT_NE(mkdtemp(top.data()), nullptr);
  std::filesystem::create_directories(top + "/cgroup/memory/docker/a");
  EXPECT_TRUE(replace_file(top + "/cgroup/memory/docker/a/memory.limit_in_bytes", "4096\n", 0644));
  EXPECT_EQ(memory_use_of(top + "/cgroup/cpuset/docker/a").limit, 4096);
  EXPECT_EQ(memory_use_of(top + "/cgroup/cpuset/bindd/grant-1").limit, INT64_MAX);
  std::filesystem::remove_all(top);
}

TEST(Tenancy, NotEvenRootMovesAProcessOutOfAJobOfTodaysSchedulers) {
  const Hierarchy v2{.unified = true, .mount = "/sys/fs/cgroup"};
  const auto leave = [&](const char* path) {
    return may_leave(v2, v2.mount + path, v2.mount + "/bindd.slice/bindd-jobs.scope", true);
  };
  for (const auto& [path, scheduler] : std::vector<std::pair<const char*, const char*>>{
           {"/system.slice/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0", "Slurm"},
           {"/system.slice/node1_slurmstepd.scope/system", "Slurm"},
           {"/sEKNKTV3WPV500/step_batch/user/task_0", "Slurm"},
           {"/pbs_jobs.service/jobs/12345", "PBS"},
           {"/pbs_jobs.service/jobs/12345.1/3", "PBS"},
           {"/ocs6444.slice/ocs6444-jobs.slice/ocs6444.17.scope", "Grid Engine"},
           {"/hpc.slice/hpc-jobs.slice/hpc-jobs-17.1.slice/hpc.17.1.master.scope", "Grid Engine"},
           {"/hpc.slice/hpc-shepherds.scope", "Grid Engine"},
       }) {
    const Result<CarriedLimits> left = leave(path);
    ASSERT_FALSE(left) << path;
    EXPECT_TRUE(contains(left.error().message, scheduler)) << left.error().message;
  }
}

TEST(Tenancy, OnlyASchedulersJobOrAUsersScopeLeavesAService) {
  const Hierarchy v2{.unified = true, .mount = "/nonexistent"};
  const auto service_that_keeps = [&](const std::string& path, bool for_scheduler = false) {
    const Result<CarriedLimits> left =
        may_leave(v2, v2.mount + path, v2.mount + "/bindd.slice/jobs.scope", true, for_scheduler);
    if (left || !contains(left.error().message, "bindctl unit")) return std::string();
    return std::string(name_of(split(left.error().message, ',').front()));
  };
  const std::string manager = "/user.slice/user-1001.slice/user@1001.service";
  for (const auto& [path, service] : std::vector<std::pair<std::string, std::string>>{
           {"/system.slice/ssh.service", "ssh.service"},
           {"/system.slice/runner.service/builds/7.scope", "runner.service"},
           {manager + "/app.slice/backup.service", "backup.service"},
           {manager + "/init.scope", "user@1001.service"},
           {manager + "/app.slice/app-org.gnome.Terminal.slice/vte-spawn-1.scope", ""},
           {"/user.slice/user-1001.slice/session-3.scope", ""},
       }) {
    EXPECT_EQ(service_that_keeps(path), service) << path;
  }
  EXPECT_EQ(service_that_keeps("/system.slice/gridengine-exec.service", true), "");
}

}  // namespace
}  // namespace bindd
