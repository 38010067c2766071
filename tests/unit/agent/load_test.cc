// What is done for waiters and for the host's status: only after a change that concerns them, and
// in slices that leave the outcome as it would be without.
#include <random>

#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

class LoadTest : public ServiceFixture {
 protected:
  // How often a waiter is looked at after the latest changes.
  int tries() {
    int count = 0;
    const auto has_left = [&](Ticket) {
      ++count;
      return false;
    };
    EXPECT_TRUE(service_->advance(now_, has_left, [] { return true; }).empty());
    return count;
  }

  Texts one_step(Milliseconds time = 0) {
    return pass(time, [] { return false; });
  }

  void queue(int count, std::string_view request) {
    for (int i = 0; i < count; ++i) {
      const std::string job = fmt::format("w{}", ticket_);
      ASSERT_EQ(acquire(job, fmt::format(R"("wait":true,{})", request)), "queued");
    }
  }

  // After each step of the queue a job comes and goes, until a waiter is answered.
  Texts answers_amid_changes(Milliseconds time) {
    Texts answers = one_step(time);
    for (int step = 0; step < 100 && answers.empty(); ++step) {
      acquire("passing", R"("bamount":0)");
      on("Release", "passing");
      answers = one_step();
    }
    return answers;
  }
};

TEST_F(LoadTest, WaitersBehindAReservationSleepUntilItGoesAndKeepTheirOrder) {
  start("SCCCC");
  call("Reserve", R"("job":"r","from":"now","until":"+1h","bamount":2)");
  queue(1, R"("bamount":4,"bstrategy":"tight")");
  queue(20, R"("bamount":3,"bstart":"C")");
  EXPECT_EQ(acquire("small", R"("wait":true)"), "2");
  on("Release", "small");
  EXPECT_EQ(tries(), 0);

  on("Release", "r");
  EXPECT_EQ(acquire("late", R"("wait":true)"), "queued");
  EXPECT_EQ(pass(), Texts{"0-3"});
}

TEST_F(LoadTest, AChangeCostsOneTryAndOnlyInTheLineOfItsSiblings) {
  start("SCCCCCC");
  acquire("job", R"("bamount":4)");
  acquire("step", R"("parent":"job")");
  queue(1, R"("parent":"job","bamount":4)");
  queue(20, R"("parent":"job","bamount":2)");
  pass();
  acquire("other");
  EXPECT_EQ(tries(), 0);
  acquire("second step", R"("parent":"job")");
  EXPECT_EQ(tries(), 1);
  service_->cancel(ticket_ - 22);
  EXPECT_EQ(pass(), Texts{"2-3"});
}

TEST_F(LoadTest, AGrantMayOpenAWaitersWindow) {
  start("SCCCC");
  queue(1, R"("bstart":"c")");
  acquire("a");
  EXPECT_EQ(pass(), Texts{"1"});
}

TEST_F(LoadTest, SlicesServeWaitersInOrder) {
  start("SCCCC");
  acquire("all", R"("bamount":4)");
  queue(1, R"("bamount":2)");
  queue(3, R"("bamount":1)");
  on("Release", "all");
  EXPECT_EQ(one_step(), Texts{"0-1"});
  EXPECT_TRUE(service_->has_work());
  EXPECT_EQ(acquire("late", R"("wait":true)"), "queued");
  EXPECT_EQ(pass(), (Texts{"2", "3"}));
  EXPECT_FALSE(service_->has_work());
}

TEST_F(LoadTest, AStreamOfChangesStarvesNeitherTheEndOfALineNorATimeout) {
  start("SCCCC");
  acquire("all", R"("bamount":4)");
  queue(20, R"("bstart":"c")");
  queue(1, R"("bamount":4)");
  queue(1, R"("timeout":1)");
  EXPECT_EQ(answers_amid_changes(1000), Texts{"Busy"});
  on("Release", "all");
  EXPECT_EQ(answers_amid_changes(0), Texts{"0-3"});
}

TEST_F(LoadTest, OneLineDoesNotWaitForAnothersRound) {
  start("SCC");
  acquire("job", R"("bamount":2)");
  acquire("step", R"("parent":"job","bamount":2)");
  queue(20, R"("bstart":"c")");
  queue(1, R"("parent":"job")");
  acquire("passing", R"("bamount":0)");
  on("Release", "step");
  int steps = 0;
  EXPECT_EQ(pass(0, [&] { return ++steps < 2; }), Texts{"0"});
}

TEST_F(LoadTest, AReportMadeInSlicesIsOfOneMoment) {
  start("S" + std::string(200, 'C'));
  std::mt19937 random(1);
  const auto change = [&] {
    const std::string job = fmt::to_string(random() % 60);
    const auto choice = random() % 8;
    if (choice < 2) acquire(job, R"("bamount":2)");
    if (choice == 2) acquire(job + ".0", fmt::format(R"("parent":"{}")", job));
    if (choice == 3) attach(job + ".0", 10 + static_cast<int>(ticket_));
    if (choice == 4) on("Release", job);
    if (choice == 5) on("Suspend", job);
    if (choice == 6) on("Resume", job);
    if (choice == 7) acquire(job, fmt::format(R"("cpus":"{}","overlap":true)", 190 + random() % 4));
  };
  int slices = 0;
  for (int round = 0; round < 20; ++round) {
    std::shared_ptr<const HostReport> report;
    for (; !report; ++slices) {
      for (int i = 0; i < 10; ++i) change();
      report = service_->report(now_, [] { return false; });
    }
    call("Status", "");
    const std::string at_once = last_;
    change();
    ASSERT_EQ(read_all({report, false}).parameters, at_once);
  }
  EXPECT_GT(slices, 60);
}

TEST_F(LoadTest, StatusHasEachJobAsItsOwnAnswerDoesUnlessItIsBrief) {
  start("S" + std::string(300, 'C'));
  for (int job = 0; job < 100; ++job) acquire(fmt::format(R"({}\"topology\":\"\"jobs\":[)", job));
  const std::vector<Grant> jobs = status().jobs;
  ASSERT_EQ(jobs.size(), 100);
  call("Status", R"("brief":true)");
  const std::vector<Grant> briefly = last<HostStatus>().jobs;
  for (int job = 0; job < 100; ++job) {
    on("Status", fmt::format(R"({}\"topology\":\"\"jobs\":[)", job));
    Grant own = last();
    EXPECT_EQ(encode(jobs[job]), encode(own));
    own.topology.clear();
    EXPECT_EQ(encode(briefly.at(job)), encode(own));
  }
}

TEST_F(LoadTest, ARefusalCountsOnlySoManyHolders) {
  start("S" + std::string(300, 'C'));
  for (int job = 0; job < 300; ++job) {
    if (job == 20) {
      acquire("large", R"("bamount":300)");
      EXPECT_TRUE(last_has("job 7 holds CPU 7; 12 more jobs hold the rest")) << last_;
    }
    acquire(fmt::to_string(job));
  }
  acquire("small");
  EXPECT_TRUE(last_has("job 7 holds CPU 7; at least 248 more jobs hold the rest")) << last_;
  acquire("small", R"("allowed":"299")");
  EXPECT_TRUE(last_has("job 299 holds CPU 299")) << last_;
}

}  // namespace
}  // namespace bindd
