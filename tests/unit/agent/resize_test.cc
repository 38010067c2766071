// Resizing, in virtual time on described hosts.
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

class Resize : public ServiceFixture {
 protected:
  std::string resize(std::string_view job, std::string_view request, uid_t uid = 0) {
    return call("Resize", fmt::format(R"("job":"{}",{})", job, request), uid);
  }
  // A job that starts on these CPUs, and is not kept to them.
  std::string begin_on(std::string_view cpus, std::string_view request) {
    return acquire("a", fmt::format(R"("bprefer":"{}",{})", cpus, request));
  }
  std::string slots() const { return fmt::format("{}", fmt::join(last().slots, ";")); }
};

TEST_F(Resize, KeepsWhatItCanAndGrowsIntoTheNearest) {
  struct Case {
    const char *why, *host, *start, *request, *change, *expected;
  };
  for (const Case& test : {
           Case{"its own L3 first", "SXCCCCXCCCC", "5", R"("bamount":1)", R"("bamount":4)", "4-7"},
           Case{"then its socket", "SXCCXCCSXCCXCC", "6", R"("bamount":1)", R"("bamount":3)",
                "5-7"},
           Case{"past a neighbour", "SXCCCCXCCcC", "5", R"("bamount":1)", R"("bamount":3)",
                "4-5;7"},
           Case{"its core's other thread", "SCTTCTT", "3", R"("bunit":"T")", R"("bamount":2)",
                "2-3"},
           Case{"a larger unit", "SXCCCCXCCCC", "6", R"("bamount":1)", R"("bunit":"X")", "4-7"},
           Case{"a smaller one", "SXCCCCXCCCC", "4-7", R"("bunit":"X")", R"("cores":2)", "4-5"},
           Case{"the L3 it has most of", "SXCCCCXCCCC", "3-6", R"("bamount":4)", R"("bamount":2)",
                "4-5"},
           Case{"power cores first", "SCCEE", "1", R"("cores":1)", R"("cores":2)", "0-1"},
           Case{"then the others", "SCCEE", "1", R"("cores":1)", R"("cores":3)", "0-2"},
           Case{"all there is", "SCCcC", "1", R"("cores":1)", R"("cores":"all")", "0-1;3"},
           Case{"its filter holds", "SCCCC", "1", R"("bfilter":"SCCcC")", R"("bamount":2)", "0-1"},
           Case{"its window does not", "SCCCC", "0", R"("bstart":"S")", R"("bamount":2)", "0-1"},
           Case{"it moves to stay whole", "SXCCccXCCCC", "0", R"("bwithin":"X")", R"("bamount":3)",
                "4-6"},
           Case{"unless it is soft", "SXCCccXCCCC", "0", R"("bwithin":"X","bsoft":true)",
                R"("bamount":3)", "0-1;4"},
           Case{"no room now", "SCCcC", "0", R"("bamount":1)", R"("bamount":4)", "Busy"},
           Case{"no room ever", "SCCCC", "0", R"("bamount":1)", R"("bamount":5)", "Never"},
       }) {
    start(test.host);
    ASSERT_EQ(begin_on(test.start, test.request), test.start) << test.why;
    std::string got = resize("a", test.change);
    std::ranges::replace(got, ',', ';');
    EXPECT_EQ(got, test.expected) << test.why << ": " << last_;
  }
}

TEST_F(Resize, EachSlotKeepsItsOwnCpus) {
  start("SCCCCSCCCC");
  acquire("a", R"("slots":2,"bamount":4)");
  resize("a", R"("bamount":1)");
  EXPECT_EQ(slots(), "0;4");
  resize("a", R"("bamount":2)");
  EXPECT_EQ(slots(), "0-1;4-5");
  resize("a", R"("slots":3)");
  EXPECT_EQ(slots(), "0-1;4-5;2-3");
  resize("a", R"("slots":1)");
  EXPECT_EQ(slots(), "0-1");
}

TEST_F(Resize, ManyNewSlotsGetWholeCoresOutwardsFromTheJob) {
  std::string host = "S";
  for (int core = 0; core < 1024; ++core) host += "CTT";
  start(host);
  ASSERT_EQ(begin_on("1000-1001", R"("bunit":"T","bamount":2)"), "1000-1001");
  EXPECT_EQ(resize("a", R"("slots":1001)"), "0-2001");
  EXPECT_TRUE(slots().starts_with("1000-1001;1002-1003;998-999;1004-1005;996-997;"));
  EXPECT_TRUE(slots().ends_with(";2000-2001;0-1"));
}

TEST_F(Resize, KeepsTheCpusOfProcessesThatBindThemselves) {
  for (const char* instance : {"env", "pe"}) {
    start("SXCCCXCCCC");
    acquire("a", fmt::format(R"("bamount":2,"bwithin":"X","binstance":"{}")", instance));
    EXPECT_EQ(resize("a", R"("bamount":1)"), "0");
    attach("a", 7);
    EXPECT_EQ(resize("a", R"("bamount":2)"), "0-1");
    EXPECT_EQ(resize("a", R"("bamount":1)"), "Busy");
    EXPECT_TRUE(last_has("CPU 1, but its processes bind themselves")) << last_;
    EXPECT_EQ(resize("a", R"("bamount":4)"), "Busy");  // it would have to move
    EXPECT_EQ(free(), "2-6");
    kernel_ = {};
  }
}

TEST_F(Resize, NeverShrinksUnderAChild) {
  start("SCCCC");
  acquire("a", R"("bamount":4)");
  acquire("one", R"("parent":"a","allowed":"3")");
  acquire("two", R"("parent":"a","allowed":"1")");
  on("Suspend", "two");
  EXPECT_EQ(resize("a", R"("bamount":2)"), "1,3");
  EXPECT_EQ(resize("a", R"("bamount":1)"), "Busy");
  EXPECT_TRUE(last_has("job one"));
  EXPECT_EQ(resize("one", R"("bamount":3)"), "Never");

  EXPECT_EQ(resize("a", R"("bamount":1,"wait":true)"), "queued");
  on("Release", "two");
  EXPECT_EQ(pass(), Texts{"3"});
}

TEST_F(Resize, LaysItsSlotsOutAnewAroundAChild) {
  start("SCCCC");
  acquire("a", R"("slots":2,"bamount":2)");
  acquire("step", R"("parent":"a","bamount":2)");
  EXPECT_EQ(resize("a", R"("bamount":1)"), "0-1");
}

TEST_F(Resize, ObeysTheSchedulersCountAndSurvivesItsRepeats) {
  start("SCCCC");
  const std::string asked = R"("source":"pbs","counted":2,"implicit":true)";
  EXPECT_EQ(acquire("a", asked), "0-1");
  EXPECT_EQ(resize("a", R"("bamount":3)"), "Never");
  EXPECT_TRUE(last_has("counted 2"));
  EXPECT_EQ(resize("a", R"("bamount":3,"counted":3)"), "0-2");
  restart();
  EXPECT_EQ(acquire("a", asked), "0-2");
  EXPECT_EQ(resize("a", R"("bamount":4)"), "Never");

  acquire("b", R"("source":"slurm","cpus":"3","overlap":true)");
  EXPECT_EQ(resize("b", R"("bamount":1)"), "Never");
}

TEST_F(Resize, IsForTheCreatorAlone) {
  start("SCCCC");
  acquire("a", R"("uid":1000,"bamount":3)");
  EXPECT_EQ(resize("a", R"("bamount":1)", 1000), "NotPermitted");
  acquire("step", R"("parent":"a")", 1000);
  EXPECT_EQ(resize("step", R"("bamount":2)", 1001), "NotPermitted");
  EXPECT_EQ(resize("step", R"("bamount":2)", 1000), "0-1");
}

TEST_F(Resize, StaysOffAReservation) {
  start("SCCCC");
  acquire("a");
  call("Reserve", R"("job":"course","from":"+1h","until":"+2h","allowed":"1")");
  EXPECT_EQ(resize("a", R"("bamount":2)"), "0,2");
}

TEST_F(Resize, AFailureChangesNothing) {
  start("SCCCC");
  acquire("a", R"("bamount":2)");
  const GrantNumber grant = last().grant;
  attach("a", 7);
  kernel_.stuck = grant;
  EXPECT_EQ(resize("a", R"("bamount":3)"), "NotEnforced");
  kernel_.stuck = kNoGrant;
  store_.is_full = true;
  EXPECT_EQ(resize("a", R"("bamount":3)"), "Busy");
  store_.is_full = false;
  EXPECT_EQ(resize("a", R"("bamount":3,"bmem":"local")"), "Invalid");
  EXPECT_EQ(resize("a", R"("bamount":0)"), "Invalid");
  restart();
  EXPECT_EQ(jobs(), Texts{"a 0-1 running"});
  EXPECT_EQ(kernel_.cpus_of(7), "0-1");
}

TEST_F(Resize, WaitsForRoomForResumptionAndForNoLongerThanItsJob) {
  start("SCCCC");
  acquire("a");
  acquire("b", R"("bamount":3)");
  EXPECT_EQ(resize("a", R"("bamount":2,"wait":true,"timeout":5)"), "queued");
  EXPECT_EQ(pass(4999), Texts{});
  EXPECT_EQ(pass(1), Texts{"Busy"});

  on("Suspend", "a");
  EXPECT_EQ(resize("a", R"("bamount":2,"wait":true)"), "queued");
  EXPECT_EQ(resize("b", R"("bamount":2)"), "1-2");
  EXPECT_EQ(pass(), Texts{});
  on("Resume", "a");
  EXPECT_EQ(pass(), Texts{"0,3"});

  EXPECT_EQ(resize("a", R"("bamount":3,"wait":true)"), "queued");
  on("Release", "a");
  EXPECT_EQ(pass(), Texts{"NotFound"});
}

TEST_F(Resize, TakesItsTurnAmongWaitersButNeverWaitsBehindOneThatNeedsItsCpus) {
  start("SCCCC");
  for (const char* job : {"a", "b", "c", "d"}) acquire(job);
  acquire("earlier", R"("wait":true)");
  pass(1);
  resize("a", R"("bamount":2,"wait":true)");
  pass(1);
  acquire("later", R"("wait":true)");
  on("Release", "b");
  EXPECT_EQ(pass(), Texts{"1"});
  on("Release", "c");
  EXPECT_EQ(pass(), Texts{"0,2"});
  on("Release", "d");
  EXPECT_EQ(pass(), Texts{"3"});

  acquire("everything", R"("bamount":4,"wait":true)");
  pass(1);
  resize("a", R"("bamount":3,"wait":true)");
  on("Release", "later");
  EXPECT_EQ(pass(), Texts{"0,2-3"});
}

TEST_F(Resize, AJobWaitsForItsLatestSizeAlone) {
  start("SCCCC");
  acquire("a");
  acquire("b", R"("bamount":3)");
  call_id_ = 5;
  for (int repeat = 0; repeat < 2; ++repeat)
    EXPECT_EQ(resize("a", R"("bamount":2,"wait":true)"), "queued");
  service_->cancel(ticket_ - 1);
  call_id_ = 0;
  EXPECT_EQ(pass(), Texts{});
  EXPECT_EQ(resize("a", R"("bamount":3,"wait":true)"), "queued");
  EXPECT_EQ(pass(), Texts{"Busy"});
  EXPECT_TRUE(last_has("a later resize"));
  EXPECT_EQ(status().waiters.size(), 1);
  on("Release", "b");
  EXPECT_EQ(pass(), Texts{"0-2"});
}

TEST_F(Resize, IsTriedAgainOnlyAfterAChangeThatConcernsIt) {
  start("SCCCC");
  acquire("parent", R"("bamount":2)");
  for (const char* job : {"a", "sibling"}) acquire(job, R"("parent":"parent")");
  acquire("stranger");
  EXPECT_EQ(resize("a", R"("bamount":2,"wait":true)"), "queued");
  pass();
  on("Release", "stranger");
  EXPECT_FALSE(service_->has_work());
  EXPECT_EQ(resize("parent", R"("bamount":3)"), "0-2");
  EXPECT_EQ(pass(), Texts{"0,2"});
}

TEST_F(Resize, WaitersAreTriedInSlicesAndChangesStarveNone) {
  start("SCCCCCCCCCCCC");
  for (int job = 0; job < 10; ++job) {
    acquire(std::to_string(job));
  }
  acquire("last", R"("bamount":2)");
  for (int job = 0; job < 10; ++job) {
    // The pool's counters cannot tell that a job would have to move onto the last job's core.
    const std::string request = fmt::format(R"("bamount":2,"allowed":"{}","wait":true)",
                                            job == 9 ? "9-10" : fmt::format("{},9", job));
    EXPECT_EQ(resize(std::to_string(job), request), "queued");
  }
  on("Release", "last");
  Texts answers;
  int slices = 0;
  for (; answers.empty() && slices < 10; ++slices) {
    EXPECT_TRUE(service_->has_work());
    answers = pass(0, [] { return false; });
    acquire("brief");
    on("Release", "brief");
  }
  EXPECT_EQ(answers, Texts{"9-10"});
  EXPECT_GE(slices, 5);
  pass();
  EXPECT_FALSE(service_->has_work());
}

TEST_F(Resize, HeldTimeFollowsSizesAndSuspensionsAcrossARestart) {
  start("SCCCC");
  acquire("a");
  const GrantNumber grant = last().grant;
  pass(1000);
  resize("a", R"("bamount":4)");
  pass(10);
  on("Suspend", "a");
  pass(kHour);
  on("Resume", "a");
  resize("a", R"("bamount":2)");
  restart();
  pass(100);
  EXPECT_EQ(service_->ledger().at(grant).held_time(now_), 1000 + 4 * 10 + 2 * 100);
}

}  // namespace
}  // namespace bindd
