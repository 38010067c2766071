// Whose turn it is in the queue, who may pass, and what one user may hold.
#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

constexpr uid_t kAnn = 1001;
constexpr uid_t kBen = 1002;
constexpr uid_t kCem = 1003;

CpuSet cpus_near(int gpu) { return CpuSet::range(4 * gpu, 4 * gpu + 3); }

class QueueTest : public ServiceFixture {
 protected:
  void SetUp() override { start_with("{}"); }

  // The host has 8 cores and 8G, and a GPU beside each half of its cores.
  void start_with(std::string_view limits, std::string_view topology = "SCCCCSCCCC") {
    Topology::Blueprint host = parse_topology_string(topology)->topology->blueprint();
    host.memory = {{0, CpuSet::range(0, 7), int64_t{8} << 30, "DRAM"}};
    for (const int gpu : {0, 1}) {
      host.devices.push_back({.kind = "gpu",
                              .pci = fmt::format("0000:0{}:00.0", gpu + 1),
                              .names = {fmt::format("gpu:{}", gpu)},
                              .cpus = cpus_near(gpu),
                              .vendor = GpuVendor::kNvidia,
                              .gpu = gpu});
    }
    site_.emplace(*parse_config(fmt::format(R"({{"allow_users":true,"user_limits":{}}})", limits)),
                  HostState{.host = {std::make_shared<Topology>(host)}});
    store_ = {};
    restart();
  }

  std::string take(uid_t user, std::string_view job, int cores, std::string_view more = "") {
    return acquire(job, fmt::format(R"("cores":{}{}{})", cores, more.empty() ? "" : ",", more),
                   user);
  }
  std::string wait(uid_t user, std::string_view job, int cores, std::string_view more = "") {
    return take(user, job, cores, fmt::format(R"("wait":true{}{})", more.empty() ? "" : ",", more));
  }
  std::string resize(uid_t user, std::string_view job, std::string_view more) {
    return call("Resize", fmt::format(R"("job":"{}",{})", job, more), user);
  }

  // The jobs that start, or else the errors, once `job` has ended.
  Texts after_releasing(std::string_view job, uid_t user = 0) {
    on("Release", job, user);
    return started();
  }
  Texts started(const HasTime& has_time = [] { return true; }) {
    Texts jobs;
    for (const LateAnswer& late : service_->advance(now_, [](Ticket) { return false; }, has_time)) {
      const std::string answer = brief(late.reply.value());
      jobs.push_back(late.reply->error.empty() ? last().job : answer);
    }
    return jobs;
  }
  // "a cores", for each waiter.
  Texts line() {
    Texts waiters;
    for (const WaiterInfo& waiter : status().waiters)
      waiters.push_back(waiter.job + ' ' + waiter.waits_for);
    return waiters;
  }
};

TEST_F(QueueTest, OneUsersFortyWaitersDoNotPutTheNextUserLast) {
  take(kAnn, "running", 8);
  for (int job = 0; job < 40; ++job) wait(kAnn, fmt::format("a{}", job), 8);
  wait(kBen, "b0", 8);
  wait(kBen, "b1", 8);
  EXPECT_EQ(line().front(), "b0 cores");
  EXPECT_EQ(after_releasing("running", kAnn), Texts{"b0"});
  EXPECT_EQ(after_releasing("b0", kBen), Texts{"a0"});
  EXPECT_EQ(after_releasing("a0", kAnn), Texts{"b1"});
}

TEST_F(QueueTest, TheUserWhoHoldsLeastOfAnyResourceGoesFirst) {
  take(kAnn, "cores", 2);
  take(kCem, "memory", 1, R"("mem":"7G")");
  take(0, "root's", 5);
  for (const uid_t user : {kCem, kAnn, kBen}) {
    for (int job = 0; job < 5; ++job) wait(user, fmt::format("{}.{}", user, job), 1);
  }
  EXPECT_EQ(after_releasing("root's"), (Texts{"1002.0", "1002.1", "1001.0", "1002.2", "1001.1"}));
}

TEST_F(QueueTest, PriorityOrdersOnlyOneUsersOwnWaiters) {
  take(0, "all", 8);
  wait(kAnn, "low", 2, R"("priority":-1)");
  wait(kBen, "ben's", 2, R"("priority":1000)");
  wait(kAnn, "plain", 2);
  wait(kAnn, "high", 2, R"("priority":5)");
  EXPECT_EQ(after_releasing("all"), (Texts{"high", "ben's", "plain", "low"}));
  EXPECT_EQ(take(kAnn, "x", 1, R"("priority":1)"), "Invalid");
}

TEST_F(QueueTest, AUserWhoHoldsMuchIsNotStarved) {
  take(kAnn, "week", 6);
  take(kBen, "b0", 1);
  wait(kAnn, "more", 2);
  int turns = 0;
  for (; !status().waiters.empty() && line().back() == "more cores" && turns < 100; ++turns) {
    wait(kBen + (turns + 1) % 2, fmt::format("b{}", turns + 1), 1);
    after_releasing(fmt::format("b{}", turns), kBen + turns % 2);
  }
  EXPECT_EQ(on("Status", "more"), "6-7");
  EXPECT_GE(turns, 8);
  EXPECT_LE(turns, 17);
}

TEST_F(QueueTest, ARequestWithoutWaitDoesNotOvertakeUnlessItIsRoots) {
  take(0, "half", 4);
  wait(kAnn, "large", 6);
  EXPECT_EQ(take(kBen, "spare", 2), "6-7");
  EXPECT_EQ(take(kBen, "needed", 1), "Busy");
  EXPECT_TRUE(last_has("job large of user 1001 is ahead in the queue")) << last_;
  EXPECT_EQ(take(kBen, "needed", 1, R"("source":"slurm")"), "Busy");
  EXPECT_EQ(wait(kBen, "patient", 1), "queued");
  EXPECT_EQ(line(), (Texts{"large cores", "patient its turn"}));
  EXPECT_EQ(take(0, "root's", 1), "4");
  EXPECT_EQ(take(0, "adapter's", 1, R"("source":"slurm","uid":1002)"), "5");
}

TEST_F(QueueTest, APassingJobIsPlacedOffWhatTheWaiterNeeds) {
  take(0, "corner", 1);
  wait(kAnn, "first socket", 4, R"("allowed":"0-3")");
  EXPECT_EQ(wait(kBen, "small", 2), "4-5");
  EXPECT_EQ(after_releasing("corner"), Texts{"first socket"});
}

TEST_F(QueueTest, AWaiterForMemoryKeepsItsCoresAndNoOthers) {
  take(0, "hog", 1, R"("mem":"6G")");
  wait(kAnn, "hungry", 3, R"("mem":"7G")");
  EXPECT_EQ(take(kBen, "too much", 1, R"("mem":"2G")"), "Busy");
  EXPECT_EQ(take(kBen, "lean", 5, R"("mem":"1G")"), "3-7");
  EXPECT_EQ(take(kBen, "one more", 1), "Busy");
  EXPECT_EQ(line(), Texts{"hungry memory"});
  EXPECT_EQ(after_releasing("hog"), Texts{"hungry"});
}

TEST_F(QueueTest, AJobPassesIfItsWalltimeEndsBeforeTheWaiterCanStart) {
  take(kCem, "timed", 4, R"("walltime":"2h")");
  take(kCem, "open", 1);
  wait(kAnn, "all", 8);
  EXPECT_EQ(take(kBen, "long", 1, R"("walltime":"121m")"), "Busy");
  EXPECT_EQ(wait(kBen, "short", 1, R"("walltime":"2h")"), "5");
  pass(kHour);
  EXPECT_EQ(take(kBen, "late", 1, R"("walltime":"2h")"), "Busy");
  pass(kHour);
  EXPECT_EQ(take(kBen, "after an overrun", 1, R"("walltime":1)"), "Busy");
}

TEST_F(QueueTest, AUserWhoHoldsOneCoreAndWaitsForAllHoldsUpNobody) {
  take(kAnn, "shell", 1);
  wait(kAnn, "all", 8);
  EXPECT_EQ(wait(kBen, "queued", 1), "1");
  EXPECT_EQ(take(kBen, "direct", 1), "2");
  EXPECT_EQ(wait(kAnn, "own", 1), "3");
  for (const char* job : {"shell", "own"}) after_releasing(job, kAnn);
  EXPECT_EQ(take(kBen, "now it counts", 1), "Busy");
}

TEST_F(QueueTest, AUsersSmallJobsDoNotStarveTheSameUsersLargeOne) {
  take(kAnn, "first", 1);
  wait(kAnn, "all", 8);
  EXPECT_EQ(wait(kAnn, "second", 1), "1");
  after_releasing("first", kAnn);
  EXPECT_EQ(wait(kAnn, "third", 1), "queued");
  EXPECT_EQ(take(kBen, "stranger", 1), "0");
  after_releasing("stranger", kBen);
  EXPECT_EQ(after_releasing("second", kAnn), Texts{"all"});
}

TEST_F(QueueTest, NeitherGrowingNorResumingOvertakes) {
  take(kBen, "asleep", 1, R"("allowed":"4")");
  on("Suspend", "asleep", kBen);
  take(0, "half", 4);
  take(kBen, "b", 1, R"("allowed":"7")");
  wait(kAnn, "large", 6, R"("allowed":"0-5")");
  EXPECT_EQ(resize(kBen, "b", R"("cores":1)"), "7");
  EXPECT_EQ(on("Resume", "asleep", kBen), "Busy");
  take(kCem, "c", 1);
  EXPECT_EQ(resize(kCem, "c", R"("cores":2)"), "Busy");
  after_releasing("b", kBen);
  EXPECT_EQ(resize(kCem, "c", R"("cores":2)"), "6-7");
}

TEST_F(QueueTest, WaitingResizesAndAWaiterDoNotWaitForEachOther) {
  take(kBen, "b", 3);
  take(kCem, "c", 3);
  wait(kAnn, "five", 5);
  EXPECT_EQ(resize(kBen, "b", R"("cores":4,"wait":true)"), "queued");
  EXPECT_EQ(resize(kCem, "c", R"("cores":4,"wait":true)"), "3-6");
  on("Release", "c", kCem);
  EXPECT_EQ(started(), Texts{"five"});
}

TEST_F(QueueTest, AJobResumesAheadOfAWaiterThatNeedsItsMemory) {
  take(kBen, "b", 2, R"("mem":"4G")");
  on("Suspend", "b", kBen);
  wait(kAnn, "all", 8, R"("mem":"5G")");
  EXPECT_EQ(take(kCem, "c", 1), "Busy");
  EXPECT_EQ(on("Resume", "b", kBen), "0-1");
  EXPECT_EQ(after_releasing("b", kBen), Texts{"all"});
}

TEST_F(QueueTest, AResizePassesAWaiterThatNeedsItsJobOrASuspendedJobToEnd) {
  take(kAnn, "a", 2, R"("mem":"3G")");
  take(kBen, "b", 2, R"("mem":"3G")");
  on("Suspend", "b", kBen);
  wait(kCem, "six", 6, R"("mem":"3G")");
  EXPECT_EQ(resize(kAnn, "a", R"("cores":4,"wait":true)"), "0-3");
  EXPECT_EQ(after_releasing("a", kAnn), Texts{"six"});
}

TEST_F(QueueTest, SmallJobsDoNotStarveAWaitingResize) {
  take(kAnn, "a", 1);
  take(kBen, "b", 4);
  EXPECT_EQ(resize(kAnn, "a", R"("cores":7,"wait":true)"), "queued");
  EXPECT_EQ(take(kCem, "spare", 1), "7");
  EXPECT_EQ(take(kCem, "needed", 1), "Busy");
  EXPECT_TRUE(last_has("job a of user 1001 is ahead in the queue")) << last_;
  EXPECT_EQ(wait(kCem, "patient", 1), "queued");
  EXPECT_EQ(after_releasing("b", kBen), Texts{"a"});
  EXPECT_EQ(on("Status", "a"), "0-6");
}

TEST_F(QueueTest, AWaitingResizeKeepsOnlyTheMemoryThatItsJobLacks) {
  take(kAnn, "a", 1, R"("mem":"3G")");
  take(kBen, "b", 1, R"("mem":"2G")");
  EXPECT_EQ(resize(kAnn, "a", R"("mem":"7G","wait":true)"), "queued");
  EXPECT_EQ(take(kCem, "too much", 1, R"("mem":"2G")"), "Busy");
  EXPECT_EQ(take(kCem, "lean", 6, R"("mem":"1G")"), "2-7");
  EXPECT_EQ(after_releasing("b", kBen), Texts{"a"});
}

TEST_F(QueueTest, AJobGrowsTowardsTheSizeThatItWaitsFor) {
  take(kAnn, "a", 1);
  take(kBen, "b", 1, R"("allowed":"7")");
  resize(kAnn, "a", R"("cores":8,"wait":true)");
  EXPECT_EQ(resize(kAnn, "a", R"("cores":4)"), "0-3");
  EXPECT_EQ(resize(kAnn, "a", R"("cores":2)"), "0-1");
  EXPECT_EQ(started(), Texts{});
  EXPECT_EQ(take(kCem, "c", 1), "Busy");
  EXPECT_EQ(after_releasing("b", kBen), Texts{"a"});
}

TEST_F(QueueTest, ResizesThatNeedEachOthersCoresHoldUpNobody) {
  take(kAnn, "a", 2);
  take(kBen, "b", 2);
  resize(kAnn, "a", R"("cores":8,"wait":true)");
  resize(kBen, "b", R"("cores":8,"wait":true)");
  EXPECT_EQ(take(kCem, "c", 1), "4");
  service_->cancel(ticket_ - 1);
  EXPECT_EQ(take(kCem, "d", 1), "Busy");
}

TEST_F(QueueTest, TheResizeOfASuspendedOrEndedJobHoldsUpNobody) {
  take(kAnn, "a", 1);
  take(kBen, "b", 1);
  resize(kAnn, "a", R"("cores":8,"wait":true)");
  on("Suspend", "a", kAnn);
  EXPECT_EQ(take(kCem, "c", 1, R"("allowed":"7")"), "7");
  on("Resume", "a");
  EXPECT_EQ(take(kCem, "d", 1), "Busy");
  on("Release", "a", kAnn);
  EXPECT_EQ(take(kCem, "d", 1), "0");
}

TEST_F(QueueTest, AWaitingResizeCountsItsJobsCoresOnceTowardsTheLimit) {
  start_with(R"({"cores":4})");
  take(kAnn, "a", 2);
  take(0, "root's", 5);
  EXPECT_EQ(resize(kAnn, "a", R"("cores":4,"wait":true)"), "queued");
  EXPECT_EQ(take(kAnn, "own", 1), "Busy");
  EXPECT_EQ(after_releasing("root's"), Texts{"a"});
}

TEST_F(QueueTest, PlaceGivesAUserTheAnswerThatAcquireWould) {
  start_with(R"({"cores":6})");
  take(0, "corner", 1);
  wait(kAnn, "first socket", 4, R"("allowed":"0-3")");
  EXPECT_EQ(call("Place", R"("cores":2)"), "1-2");
  EXPECT_EQ(call("Place", R"("cores":2,"explain":true)", kBen), "4-5");
  EXPECT_TRUE(last_has("keeps back counts as held: CPUs 1-3")) << last_;
  EXPECT_EQ(call("Place", R"("cores":5)", kBen), "Busy");
  EXPECT_TRUE(last_has("job first socket of user 1001 is ahead in the queue")) << last_;
  on("Release", "first socket", kAnn);
  started();
  EXPECT_EQ(call("Place", R"("cores":7,"explain":true)", kBen), "Busy");
  EXPECT_TRUE(last_has(R"("stage":"host")") && !last_has(R"("stage":"grant")")) << last_;
  EXPECT_EQ(call("Place", R"("cores":"all")", kBen), "1-6");
}

TEST_F(QueueTest, LimitsHoldThroughResizesResumptionsAndChildren) {
  start_with(R"({"cores":3,"mem":"2G"})");
  EXPECT_EQ(take(kAnn, "a", 2, R"("mem":"2G")"), "0-1");
  EXPECT_EQ(take(kAnn, "b", 2), "Busy");
  EXPECT_TRUE(last_has("user 1001 would hold 4 cores, and the site allows each user 3 cores"));
  EXPECT_EQ(take(kAnn, "step", 2, R"("parent":"a","mem":"2G")"), "0-1");
  EXPECT_EQ(resize(kAnn, "a", R"("cores":4)"), "Busy");
  EXPECT_EQ(resize(kAnn, "a", R"("mem":"3G")"), "Busy");

  on("Suspend", "a", kAnn);
  EXPECT_EQ(take(kAnn, "b", 2, R"("mem":"1M")"), "Busy");
  EXPECT_EQ(take(kAnn, "b", 2), "0-1");
  EXPECT_EQ(on("Resume", "a", kAnn), "Busy");
  call("Reserve", R"("job":"course","from":"now","until":"+1h","cores":2,"users":[1001])");
  EXPECT_EQ(take(kAnn, "pupil", 2, R"("parent":"course")"), "Busy");
  EXPECT_EQ(wait(kAnn, "pupil", 2, R"("parent":"course")"), "queued");
  EXPECT_EQ(line(), Texts{"pupil user_limits"});
  EXPECT_EQ(after_releasing("b", kAnn), Texts{"pupil"});
}

TEST_F(QueueTest, AResumptionLeavesTheUsersOwnWaiterItsPartOfTheLimit) {
  start_with(R"({"cores":4})");
  take(kAnn, "asleep", 2, R"("allowed":"6-7")");
  on("Suspend", "asleep", kAnn);
  take(0, "half", 4);
  wait(kAnn, "first socket", 4, R"("allowed":"0-3")");
  EXPECT_EQ(on("Resume", "asleep", kAnn), "Busy");
  EXPECT_EQ(after_releasing("half"), Texts{"first socket"});
}

TEST_F(QueueTest, ASchedulersJobIsNotLimitedButCounts) {
  start_with(R"({"cores":3})");
  EXPECT_EQ(take(0, "812", 5, R"("source":"slurm","uid":1001)"), "0-4");
  EXPECT_EQ(take(kAnn, "step", 5, R"("parent":"812")"), "0-4");
  EXPECT_EQ(take(kAnn, "own", 1), "Busy");
}

TEST_F(QueueTest, AllCoresMeansAsManyAsTheLimitLeavesAndThreadsCountAsCores) {
  start_with(R"({"cores":3})", "SCTTCTTCTTCTT");
  EXPECT_EQ(acquire("thread", R"("bunit":"T")", kAnn), "0");
  EXPECT_EQ(acquire("rest", R"("cores":"all")", kAnn), "2-5");
  EXPECT_EQ(acquire("none left", R"("cores":"all")", kAnn), "Busy");
}

TEST_F(QueueTest, AWaiterAtItsLimitHoldsUpNoOtherUserAndIsNotStarved) {
  start_with(R"({"cores":4})");
  take(kAnn, "a", 2);
  wait(kAnn, "four", 4);
  EXPECT_EQ(wait(kAnn, "one", 1), "2");
  after_releasing("a", kAnn);
  EXPECT_EQ(wait(kAnn, "another", 1), "queued");
  EXPECT_EQ(wait(kBen, "b", 4), "0-1,3-4");
  EXPECT_EQ(after_releasing("one", kAnn), Texts{"four"});
  EXPECT_EQ(after_releasing("four", kAnn), Texts{"another"});
}

TEST_F(QueueTest, ARequestThatAloneExceedsALimitDoesNotWait) {
  start_with(R"({"cores":3,"mem":"2G"})");
  take(kAnn, "a", 2);
  for (const char* host : {"with room", "full"}) {
    EXPECT_EQ(wait(kAnn, "large", 4), "Busy") << host;
    EXPECT_TRUE(last_has("alone, user 1001 would hold 4 cores")) << last_;
    EXPECT_EQ(wait(kAnn, "hungry", 1, R"("mem":"3G")"), "Busy") << host;
    EXPECT_EQ(resize(kAnn, "a", R"("cores":4,"wait":true)"), "Busy") << host;
    take(0, "rest", 6);
  }
  EXPECT_EQ(wait(kBen, "all", 3), "queued");
  EXPECT_EQ(acquire("any", R"("cores":"all","wait":true)", kCem), "queued");
  EXPECT_EQ(resize(kAnn, "a", R"("cores":3,"wait":true)"), "queued");
  EXPECT_EQ(wait(0, "root's", 4), "queued");
}

TEST_F(QueueTest, ALongQueueIsListedInSlicesAndAsItIsAtTheEnd) {
  take(0, "all", 8);
  for (int job = 0; job < 600; ++job) wait(kAnn, std::to_string(job), 8);
  const auto slice = [&] { return service_->report(now_, [] { return false; }); };
  ASSERT_EQ(slice(), nullptr);
  ASSERT_EQ(slice(), nullptr);
  ASSERT_EQ(after_releasing("all"), Texts{"0"});
  wait(kBen, "late", 8);
  std::shared_ptr<const HostReport> report;
  while (!report) report = slice();
  brief(read_all({report, false}));
  const std::vector<WaiterInfo> waiters = last<HostStatus>().waiters;
  ASSERT_EQ(waiters.size(), 600U);
  for (int index = 0; index < 600; ++index) {
    EXPECT_EQ(waiters[index].job, index == 0 ? "late" : std::to_string(index));
    EXPECT_EQ(waiters[index].place, index + 1);
    EXPECT_EQ(waiters[index].waits_for, "cores");
  }
}

TEST_F(QueueTest, ReleaseCancelsOnlyTheCallersOwnWaiter) {
  take(0, "all", 8);
  wait(kAnn, "x", 1);
  EXPECT_EQ(on("Release", "x", kBen), "NotPermitted");
  on("Release", "x");
  EXPECT_TRUE(last_has("-creator 1001 ends it"));
  wait(kBen, "x", 1);
  wait(kCem, "x", 1);
  on("Release", "x", kAnn);
  EXPECT_TRUE(last<Released>().released);
  call("Release", R"("job":"x","creator":1003)");
  EXPECT_EQ(after_releasing("all"), (Texts{"NotFound", "x", "NotFound"}));
  EXPECT_EQ(status().jobs.at(0).uid, kBen);
}

TEST_F(QueueTest, TheAgentSetsNoAlarmForALoneWaiterOrOnceNobodyWaits) {
  take(0, "half", 4);
  wait(kAnn, "large", 8);
  started();
  EXPECT_FALSE(service_->alarms().since_boot);
  wait(kBen, "small", 1);
  EXPECT_TRUE(service_->alarms().since_boot);
  after_releasing("half");
  after_releasing("large", kAnn);
  EXPECT_FALSE(service_->alarms().since_boot);
}

// Users keep the host busy. A model that only counts cores, GPUs and memory judges each grant.
class QueueProperty : public QueueTest, public testing::WithParamInterface<int> {
 protected:
  struct Job {
    uid_t user;
    int cores;
    CpuSet allowed;
    int64_t memory;
    std::optional<Milliseconds> walltime;
    bool has_gpu = false;
    GrantNumber next_grant = kNoGrant;  // when it was asked for
    GrantNumber resized = kNoGrant;
  };
  using Running = std::vector<const Binding*>;

  int pick(int count) { return static_cast<int>(random_() % count); }

  static bool fits(const Job& job, const Running& beside) {
    CpuSet free = job.allowed;
    int64_t memory = int64_t{8} << 30;
    std::set<int> gpus = {0, 1};
    for (const Binding* other : beside) {
      if (other->grant == job.resized) continue;
      free -= other->cpus();
      memory -= other->allocation.memory;
      for (const std::string& pci : other->gpus()) gpus.erase(pci == "0000:01:00.0" ? 0 : 1);
    }
    const auto has_cores = [&](int gpu) { return (free & cpus_near(gpu)).size() >= job.cores; };
    return memory >= job.memory &&
           (job.has_gpu ? std::ranges::any_of(gpus, has_cores) : free.size() >= job.cores);
  }
  Running running(const auto& stays) const {
    Running jobs = service_->ledger().holders_below(kNoGrant);
    std::erase_if(jobs, std::not_fn(stays));
    return jobs;
  }

  // The waiters from the first one on, user by user. A user's head is that user's first waiter that
  // would fit beside the user's older jobs. The first head that would fit if every other user's
  // job ended is the first waiter.
  std::vector<WaiterInfo> from_the_first() {
    if (waiting_.empty()) return {};
    std::vector<WaiterInfo> waiters = status().waiters;
    std::map<uid_t, int> turns;
    for (const WaiterInfo& waiter : waiters) turns.emplace(waiter.uid, waiter.place);
    std::ranges::stable_sort(waiters, {}, [&](const WaiterInfo& each) { return turns[each.uid]; });
    std::set<uid_t> with_head;
    const auto first = std::ranges::find_if(waiters, [&](const WaiterInfo& waiter) {
      const Job& job = jobs_.at(waiter.job);
      const auto is_own = [&](const Binding* other) { return other->owner == waiter.uid; };
      const auto is_older = [&](const Binding* other) {
        return is_own(other) && other->grant < job.next_grant;
      };
      return fits(job, running(is_older)) && with_head.insert(waiter.uid).second &&
             fits(job, running(is_own));
    });
    waiters.erase(waiters.begin(), first);
    return waiters;
  }

  void expect_no_delay(const std::string& first, const std::string& later) {
    const Job& waiter = jobs_.at(first);
    const Binding* passer = service_->ledger().with_id(later).at(0);
    ++passes_;
    // It may hold anything if the waiter cannot start before its end.
    const auto outlasts = [&](const Binding* job) {
      return job != passer && job->walltime_ends &&
             job->walltime_ends->since_boot >= passer->walltime_ends->since_boot;
    };
    if (passer->walltime_ends && !fits(waiter, running(outlasts))) return;
    const Running others = running([&](const Binding* job) { return job != passer; });
    for (unsigned set = 0; set < 1U << others.size(); ++set) {
      Running staying;
      for (size_t job = 0; job < others.size(); ++job) {
        if ((set >> job & 1) != 0) staying.push_back(others[job]);
      }
      if (!fits(waiter, staying)) continue;
      staying.push_back(passer);
      ASSERT_TRUE(fits(waiter, staying))
          << later << " delays " << first << " on " << passer->cpus().to_string();
    }
  }

  void submit(bool has_priority) {
    const std::string name = fmt::to_string(jobs_.size());
    Job job{kAnn + pick(4), pick(3) == 0 ? 1 + pick(8) : 1, CpuSet::range(0, 7), 0};
    job.has_gpu = job.cores <= 4 && pick(4) == 0;
    if (job.cores <= 4 && !job.has_gpu && pick(3) == 0) job.allowed = CpuSet::range(0, 3 + pick(2));
    if (pick(3) == 0) job.memory = int64_t{1 + pick(8)} << 30;
    if (pick(2) == 0) job.walltime = (1 + pick(20)) * 60'000;
    job.next_grant = service_->ledger().next_grant();
    jobs_[name] = job;
    std::string request =
        fmt::format(R"("allowed":"{}","mem":"{}")", job.allowed, format_size(job.memory));
    if (job.walltime) request += fmt::format(R"(,"walltime":{})", *job.walltime / 1000);
    if (job.has_gpu) request += R"(,"bgpus":1)";
    const int priority = has_priority ? pick(3) : 0;
    const bool waits = pick(3) > 0;
    if (waits) request += fmt::format(R"(,"wait":true,"priority":{})", priority);

    const std::vector<WaiterInfo> waiters = from_the_first();
    const std::string answer = take(job.user, name, job.cores, request);
    if (answer == "queued") waiting_.insert(name);
    if (answer == "queued" || answer == "Busy" || waiters.empty()) return;
    ASSERT_FALSE(service_->ledger().with_id(name).empty()) << last_;
    const WaiterInfo& first = waiters.front();
    if (!waits || (first.uid == job.user && priority <= first.priority))
      expect_no_delay(first.job, name);
  }

  // A resize may pass a waiter that needs the job to end, so the model only protects resizes.
  void grow(const Binding& running) {
    const std::string name = running.key.id;
    Job& job = jobs_.at(name);
    if (job.has_gpu || job.cores == job.allowed.size()) return;
    job.cores += 1 + pick(job.allowed.size() - job.cores);
    job.next_grant = service_->ledger().next_grant();
    job.resized = running.grant;
    if (resize(job.user, name, fmt::format(R"("cores":{},"wait":true)", job.cores)) != "queued")
      return;
    waiting_.insert(name);
    ++waiting_resizes_;
  }

  // One grant at a time, so that each is judged by the order just before it.
  void serve() {
    while (service_->has_work()) {
      const std::vector<WaiterInfo> waiters = from_the_first();
      for (const std::string& job : started([] { return false; })) {
        ASSERT_EQ(waiting_.erase(job), 1) << last_;
        if (jobs_.at(job).resized != kNoGrant) continue;
        if (std::ranges::count(waiters, job, &WaiterInfo::job) > 0 && job != waiters.front().job)
          expect_no_delay(waiters.front().job, job);
      }
    }
  }

  void step(bool has_priority) {
    now_ = now_ + 60'000;
    // A job does not end while it waits for a new size.
    const Running jobs =
        running([&](const Binding* job) { return !waiting_.contains(job->key.id); });
    if (waiting_.size() < 8 && pick(5) < 3) {
      submit(has_priority);
    } else if (!jobs.empty()) {
      const Binding& job = *jobs[pick(static_cast<int>(jobs.size()))];
      // Two resizes could wait for each other for ever.
      if (jobs.size() == service_->ledger().bindings().size() && pick(5) == 0) {
        grow(job);
      } else {
        on("Release", std::string(job.key.id), job.owner);
      }
    }
    serve();
    ASSERT_FALSE(!waiting_.empty() && service_->ledger().bindings().empty()) << "the host idles";
  }

  std::mt19937 random_{static_cast<unsigned>(GetParam())};
  std::map<std::string, Job> jobs_;
  std::set<std::string> waiting_;
  int passes_ = 0;
  int waiting_resizes_ = 0;
};

TEST_P(QueueProperty, NoLaterRequestDelaysTheFirstWaiterAndEveryWaiterIsServed) {
  for (int steps = 0; steps < 250; ++steps) ASSERT_NO_FATAL_FAILURE(step(/*has_priority=*/true));
  EXPECT_GE(passes_, 5);
  EXPECT_GE(waiting_resizes_, 1);
  // The stream of new jobs goes on.
  std::set<std::string> left = waiting_;
  for (int steps = 0; steps < 500 && !left.empty(); ++steps) {
    ASSERT_NO_FATAL_FAILURE(step(/*has_priority=*/false));
    std::erase_if(left, [&](const std::string& job) { return !waiting_.contains(job); });
  }
  EXPECT_EQ(left, std::set<std::string>());
}

INSTANTIATE_TEST_SUITE_P(Seeds, QueueProperty, testing::Range(1, 9));

}  // namespace
}  // namespace bindd
