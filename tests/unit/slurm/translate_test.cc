#include "plugins/slurm/translate.h"

#include <gtest/gtest.h>

namespace bindd::slurm {
namespace {

PartialRequest request(std::string_view word) {
  PartialRequest text;
  EXPECT_TRUE(text.set("binding", word));
  return text;
}

TEST(CpusPerNode, ExpandsRuns) {
  EXPECT_EQ(*parse_cpus_per_node("4(x2),8"), (std::vector{4, 4, 8}));
  for (const char* bad : {"", "4(x", "4(x0)", "4,", "0", "(x2)", "4(x99999999)"}) {
    EXPECT_FALSE(parse_cpus_per_node(bad)) << bad;
  }
}

TEST(TasksOnNode, FollowEachNodesCpus) {
  const std::vector cpus = {8, 4, 4};
  EXPECT_EQ(tasks_on_node(4, cpus, 0), 2);
  EXPECT_EQ(tasks_on_node(4, cpus, 2), 1);
  EXPECT_EQ(tasks_on_node(5, cpus, 1), 2);
  EXPECT_EQ(tasks_on_node(0, cpus, 0), 1);
}

TEST(GpuDevices, NameSlurmsIndices) {
  EXPECT_EQ(gpu_devices("0,2"), "gpu:0,gpu:2");
  EXPECT_EQ(gpu_devices(""), "");
}

TEST(CpusOfCores, CountsCoresOfBothKindsFromTheLeft) {
  const HostDescription topology{
      .cpus = {0, 2, 1, 3, 4},
      .nodes = {{"S", -1, 0, 5}, {"C", 0, 0, 2}, {"T", 1, 0, 1}, {"C", 0, 2, 4}, {"E", 0, 4, 5}}};
  EXPECT_EQ(cpus_of_cores(CpuSet::range(0, 0), topology)->to_string(), "0,2");
  EXPECT_EQ(cpus_of_cores(CpuSet::range(1, 2), topology)->to_string(), "1,3-4");
  EXPECT_FALSE(cpus_of_cores(CpuSet::range(2, 3), topology));
}

TEST(JobCgroup, IsFoundOnlyInTheUnifiedHierarchy) {
  EXPECT_EQ(job_cgroup("0::/a.scope/job_12/step_0/slurm\n", "12"), "/a.scope/job_12");
  EXPECT_EQ(job_cgroup("0::/a.scope/job_123/step_0/slurm\n", "12"), "");
  EXPECT_EQ(job_cgroup("3:freezer:/slurm/job_12/step_0\n0::/slurmd.service\n", "12"), "");
}

TEST(StepRequest, InheritsAllButWhereTheJobLies) {
  const PartialRequest job = request("bunit=T,bamount=2,bstart=S,bstop=s,slots=4");
  EXPECT_EQ(step_request(job, {}).to_string(), "bamount=2,bunit=T");
  EXPECT_EQ(step_request(job, job).to_string(), "bamount=2,bunit=T");
  EXPECT_EQ(step_request(job, request("bamount=1,bstart=C")).to_string(),
            "bamount=1,bstart=C,bunit=T");
}

TEST(ShareOfTask, IsWholeCoresUnlessThatLosesCountedThreads) {
  EXPECT_EQ(share_of_task(2, 4, 8), (Share{2, "core"}));
  EXPECT_EQ(share_of_task(2, 3, 6), (Share{3, "thread"}));
  EXPECT_EQ(share_of_task(4, 2, 4), (Share{1, "thread"}));
  EXPECT_EQ(share_of_task(2, 3, 3), (Share{1, "core"}));
  EXPECT_EQ(share_of_task(8, 1, 2), (Share{1, "thread"}));
}

TEST(HasOption, TakesAbbreviationsAndValues) {
  const std::vector<std::string_view> words = {"srun", "--overl", "--cpu-bind=none", "--ov"};
  EXPECT_TRUE(has_option(words, "--overlap", 7));
  EXPECT_TRUE(has_option(words, "--cpu-bind", 7));
  EXPECT_FALSE(has_option(words, "--overcommit", 7));
}

}  // namespace
}  // namespace bindd::slurm
