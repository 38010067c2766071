#include "plugins/slurm/translate.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "agent/client/task_share.h"
#include "plugins/slurm/cgroups.h"
#include "plugins/slurm/own_gpus.h"
#include "plugins/slurm/srun_line.h"
#include "plugins/slurm/task_layout.h"

namespace bindd::slurm {
namespace {

CpuSet cpus(std::string_view list) { return *CpuSet::parse(list); }

// Two sockets of two cores, whose second threads are numbered last.
HostDescription two_sockets() {
  return {.cpus = {0, 4, 1, 5, 2, 6, 3, 7},
          .nodes = {{"N", -1, 0, 8},
                    {"S", 0, 0, 4},
                    {"C", 1, 0, 2},
                    {"C", 1, 2, 4},
                    {"S", 0, 4, 8},
                    {"C", 4, 4, 6},
                    {"E", 4, 6, 8}}};
}

TEST(CpusPerNode, ExpandsRuns) {
  EXPECT_EQ(*parse_cpus_per_host("4(x2),8"), (std::vector{4, 4, 8}));
  for (const char* bad :
       {"", "4(x", "4(x0)", "4,", "0", "(x2)", "4(x99999999)", "4(x1000000),4(x1000000)"}) {
    EXPECT_FALSE(parse_cpus_per_host(bad)) << bad;
  }
}

TEST(TasksOnNode, AreDealtOutToTheNodesThatHaveRoom) {
  const std::vector room = {8, 4};
  EXPECT_EQ(tasks_on_host(6, room, 0), (TaskCount{3, 5}));
  EXPECT_EQ(tasks_on_host(6, room, 1), (TaskCount{3, 4}));
  EXPECT_EQ(tasks_on_host(11, room, 0), (TaskCount{7, 8}));
  EXPECT_EQ(tasks_on_host(11, room, 1), (TaskCount{4, 4}));
  EXPECT_EQ(tasks_on_host(0, room, 0), (TaskCount{1, 1}));
  EXPECT_EQ(tasks_on_host(3, std::vector{8}, 0), (TaskCount{3, 3}));
}

TEST(TasksOnNode, AreDealtOutToAllOnceNoneHasRoom) {
  EXPECT_EQ(tasks_on_host(15, std::vector{8, 4}, 0), (TaskCount{10, 10}));
  EXPECT_EQ(tasks_on_host(15, std::vector{8, 4}, 1), (TaskCount{5, 5}));
}

TEST(GpuDevices, NameSlurmsIndices) {
  EXPECT_EQ(gpu_devices("0,2"), "gpu:0,gpu:2");
  EXPECT_EQ(gpu_devices(""), "");
}

TEST(CpusOfCores, CountsCoresOfBothKindsFromTheLeft) {
  EXPECT_EQ(*cpus_of_cores(cpus("0"), two_sockets()), cpus("0,4"));
  EXPECT_EQ(*cpus_of_cores(cpus("2-3"), two_sockets()), cpus("2-3,6-7"));
  EXPECT_FALSE(cpus_of_cores(cpus("3-4"), two_sockets()));
}

TEST(CpusOfStep, AreFoundByTheirPlaceAmongTheJobs) {
  const HostDescription host = two_sockets();
  EXPECT_EQ(cpus_of_step(cpus("3"), cpus("1,3"), cpus("1,3,5,7"), host), cpus("3,7"));
  // Threads that pass for cores.
  EXPECT_EQ(cpus_of_step(cpus("3"), cpus("2-4"), cpus("1-2,5"), host), cpus("5"));
  EXPECT_EQ(cpus_of_step(cpus("0"), cpus("0-2"), cpus("0-7"), host), cpus("0-7"));
}

TEST(ShareOfTask, IsWholeCoresUnlessThatLosesCountedThreads) {
  EXPECT_EQ(share_of_task(2, 4, 8), (TaskShare{2, CpuUnit::kCore}));
  EXPECT_EQ(share_of_task(2, 3, 6), (TaskShare{3, CpuUnit::kThread}));
  EXPECT_EQ(share_of_task(4, 2, 4), (TaskShare{1, CpuUnit::kThread}));
  EXPECT_EQ(share_of_task(2, 3, 3), (TaskShare{1, CpuUnit::kCore}));
  EXPECT_EQ(share_of_task(8, 1, 2), (TaskShare{1, CpuUnit::kThread}));
}

TEST(StepCgroups, HaveTheJobAboveTheStepWhateverItsName) {
  for (const std::string name : {"job_12", "sEKNKTV3WPV500"}) {
    const StepCgroups found = StepCgroups::parse("0::/a.scope/" + name + "/step_0/slurm\n");
    EXPECT_EQ(found.job, "/sys/fs/cgroup/a.scope/" + name);
    EXPECT_EQ(found.job_cpuset, found.job);
    EXPECT_EQ(found.step, found.job + "/step_0");
    EXPECT_FALSE(found.het_group);
  }
}

TEST(StepCgroups, OnV1HaveACpusetOnlyWhereSlurmMadeOne) {
  const std::string others = "3:freezer:/slurm/uid_1/job_12/step_0+2\n0::/slurmd.service\n";
  const StepCgroups counted = StepCgroups::parse("4:cpuset:/\n" + others);
  EXPECT_EQ(counted.job + counted.job_cpuset, "");
  EXPECT_EQ(counted.het_group, 2);
  EXPECT_EQ(StepCgroups::parse("4:cpuset:/slurm/uid_1/job_12/step_extern\n" + others).job_cpuset,
            "/sys/fs/cgroup/cpuset/slurm/uid_1/job_12");
}

SrunLine srun_line(std::string line) {
  std::ranges::replace(line, ' ', '\0');
  return SrunLine(line);
}

TEST(SrunLine, TakesAbbreviationsAndValuesButNotTheProgramsOptions) {
  EXPECT_EQ(srun_line("srun --overl --cpu-bind=none a").next(3), (SrunPart{0, true, true}));
  EXPECT_EQ(srun_line("srun --external-launcher a").next(2), (SrunPart{0, true, false}));
  EXPECT_EQ(srun_line("srun --overcommit a --overlap --cpu-bind").next(2), SrunPart{});
}

TEST(SrunLine, GivesAPartForEachHetGroup) {
  SrunLine line = srun_line("srun --het-group 2-3 --cpu-bind=cores a : --overlap b : c");
  EXPECT_EQ(line.next(4), (SrunPart{2, false, true}));
  EXPECT_EQ(line.next(4), (SrunPart{3, false, true}));
  EXPECT_EQ(line.next(2), (SrunPart{1, true, false}));
  EXPECT_EQ(line.next(1), (SrunPart{2, true, false}));
}

// Each task's CPUs and then any notes, for as many tasks as there are slots, or else two.
std::string laid_out(const LayoutOptions& options, std::string_view whole, std::string_view slots) {
  std::vector<CpuSet> sets;
  for (const std::string_view slot : split(slots, ' ')) {
    if (!slot.empty()) sets.push_back(cpus(slot));
  }
  const int tasks = sets.empty() ? 2 : static_cast<int>(sets.size());
  TaskLayout layout = lay_out_tasks(options, two_sockets(), cpus(whole), sets, tasks);
  std::vector<std::string> words;
  words.reserve(layout.tasks.size());
  for (const TaskPlace& task : layout.tasks) words.push_back(task.cpus.to_string());
  words.insert(words.end(), layout.notes.begin(), layout.notes.end());
  return fmt::format("{}", fmt::join(words, " "));
}

LayoutOptions cpu_bind(std::string_view word) { return LayoutOptions::parse(word, "", "block"); }

TEST(TaskLayout, WidensASlotToItsUnitInsideTheGrant) {
  EXPECT_EQ(laid_out(cpu_bind("quiet"), "0-2,4", "0 4 2"), "0 4 2");
  EXPECT_EQ(laid_out(cpu_bind("quiet,cores"), "0-2,4", "0 4 2"), "0,4 0,4 2");
  EXPECT_EQ(laid_out(cpu_bind("quiet,corescores"), "0-2,4", "0 4 2"), "0,4 0,4 2");
  EXPECT_EQ(laid_out(cpu_bind("quiet,sockets"), "0-2,4", "0 4 2"), "0-1,4 0-1,4 2");
  EXPECT_EQ(laid_out(cpu_bind("quiet,ldoms"), "0,2", "0 2"), "0,2 0,2");
}

TEST(TaskLayout, KeepsOnlyTheThreadsThatWereAskedFor) {
  EXPECT_EQ(laid_out(cpu_bind("quiet,threads"), "0-1,4-5", "0,4 1,5"), "0 1");
  LayoutOptions no_multithread = LayoutOptions::parse("quiet,threads", "1", "");
  no_multithread.cpus_per_task = 2;
  EXPECT_EQ(laid_out(no_multithread, "0-7", "0-1,4-5 2-3,6-7"), "0-1 2-3");
}

TEST(TaskLayout, DealsSlotsOutOverSockets) {
  EXPECT_EQ(laid_out(LayoutOptions::parse("", "", "block:cyclic,Pack"), "0-3", "0 1 2 3"),
            "0 2 1 3");
  EXPECT_EQ(laid_out(LayoutOptions::parse("", "", "cyclic"), "0-3", "0 1 2 3"), "0 1 2 3");
}

TEST(TaskLayout, TakesListedCpusThatLieInTheGrant) {
  EXPECT_EQ(laid_out(cpu_bind("quiet,map_cpu:5,0x1,99"), "0-7", ""), "5 1");
  EXPECT_EQ(laid_out(cpu_bind("verbose,mask_cpu:0x00000000000000000011,C"), "0-7", ""), "0,4 2-3");
  EXPECT_EQ(laid_out(cpu_bind("quiet,none"), "0-3", ""), "0-3 0-3");
}

TEST(TaskLayout, NotesWhatItDoesNotFollow) {
  EXPECT_EQ(laid_out(cpu_bind("quiet,map_cpu:0,7"), "0-3", ""),
            "0-3 0-3 --cpu-bind=map_cpu is not followed: the job has only CPUs 0-3 here");
  for (const char* word :
       {"quiet,rank_ldom", "quiet,mask_cpu:", "quiet,map_cpu:x", "quiet,cores"}) {
    EXPECT_TRUE(laid_out(cpu_bind(word), "0-3", "").starts_with("0-3 0-3 --cpu-bind=")) << word;
  }
}

TEST(PlaceClaims, GiveEachTaskAnotherPlaceBesideItsGpuInAnyOrderOfArrival) {
  const std::vector<TaskPlace> places = {
      {0, cpus("0")}, {1, cpus("1")}, {2, cpus("2")}, {3, cpus("3")}};
  const std::vector<DeviceInfo> gpus = {{.names = {"gpu:0"}, .cpus = cpus("0-1")},
                                        {.names = {"gpu:1"}, .cpus = cpus("2-3")}};
  std::vector<size_t> tasks = {0, 1, 2, 3};
  do {
    const PlaceClaims claims = *PlaceClaims::make(places.size());
    const PlaceClaims undealt = *PlaceClaims::make(places.size());
    CpuSet taken;
    for (const size_t task : tasks) {
      const DeviceInfo& gpu = gpus[task % 2];
      const CpuSet& own = places[claims.take(places, task, {&gpu, 1}, {})].cpus;
      EXPECT_TRUE(gpu.cpus.contains(own));
      taken |= own;
      EXPECT_EQ(undealt.take(places, task, {}, {}), task);
    }
    EXPECT_EQ(taken, cpus("0-3"));
  } while (std::ranges::next_permutation(tasks).found);
}

TEST(PlaceClaims, PreferTheSlotThatWasDealtTheGpu) {
  const std::vector<TaskPlace> places = {{0, cpus("0")}, {1, cpus("1")}};
  Grant step;
  step.layout = std::vector<SlotLayout>{{.gpus = {"gpu:0"}}, {.gpus = {"gpu:1"}}};
  const DeviceInfo second = {.names = {"gpu:1"}, .cpus = cpus("0-1")};
  EXPECT_EQ(PlaceClaims::make(2)->take(places, 0, {&second, 1}, step), 1U);
}

}  // namespace
}  // namespace bindd::slurm
