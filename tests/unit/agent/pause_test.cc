// What root's calls may do while a walk over a job's processes is paused.
#include "agent/enforce/pause.h"

#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

// Each apply() walks until it has paused once, if it may pause at all.
struct LongWalker final : Controller {
  Result<> apply(const Confinement& /*confinement*/) override {
    for (int step = 0; step < 64; ++step) count_step();
    if (std::exchange(fails_once, false)) return Error{ErrorKind::kEnforcement, "it did not take"};
    return Done{};
  }
  void remove(GrantNumber /*grant*/) override {}
  void recover(const Confinement& /*confinement*/, std::span<const ProcessId> /*ids*/) override {}

  bool fails_once = false;
};

class PausedWalk : public ServiceFixture {
 protected:
  void SetUp() override { start("SCCCCCCCC"); }

  // Makes the call, and does `meanwhile` in its pause of that number.
  std::string pausing(std::string_view method, std::string_view parameters,
                      const std::function<void()>& meanwhile, int pause = 1) {
    int paused = 0;
    const Pauses pauses([&] {
      if (++paused == pause) meanwhile();
    });
    std::string answer = call(method, parameters);
    EXPECT_GE(paused, pause);
    return answer;
  }

  LongWalker& walker_ = add_controller<LongWalker>();
};

TEST_F(PausedWalk, CpusThatAJobGivesUpAreHeldUntilItsProcessesHaveLeft) {
  acquire("a", R"("bamount":4)");
  attach("a", 10);
  const auto meanwhile = [&] {
    EXPECT_EQ(acquire("b", R"("bamount":4)"), "4-7");
    EXPECT_EQ(acquire("c"), "Busy");
  };
  EXPECT_EQ(pausing("Resize", R"("job":"a","bamount":1)", meanwhile), "0");
  EXPECT_EQ(acquire("c"), "1");
}

TEST_F(PausedWalk, AShrinkingThatFailsGetsItsCpusBack) {
  acquire("top", R"("bamount":4)");
  acquire("a", R"("parent":"top","bamount":3)");
  attach("a", 10);
  walker_.fails_once = true;
  const auto meanwhile = [&] { EXPECT_EQ(acquire("b", R"("parent":"top")"), "3"); };
  EXPECT_EQ(pausing("Resize", R"("job":"a","bamount":1)", meanwhile), "NotEnforced");
  EXPECT_EQ(jobs(), (Texts{"top 0-3 running", "a 0-2 running", "b 3 held"}));
}

TEST_F(PausedWalk, AGrowthThatIsBeingUndoneKeepsItsCpusAndThenWakesAWaiter) {
  acquire("a");
  attach("a", 10);
  walker_.fails_once = true;
  const auto meanwhile = [&] { EXPECT_EQ(acquire("b", R"("wait":true)"), "queued"); };
  EXPECT_EQ(pausing("Resize", R"("job":"a","bamount":8)", meanwhile, 2), "NotEnforced");
  EXPECT_EQ(pass(), Texts{"1"});
}

TEST_F(PausedWalk, ACallThatWouldChangeTheJobsLineIsPostponedAndHasNoEffect) {
  acquire("top", R"("bamount":4,"source":"farm")");
  acquire("a", R"("parent":"top","bamount":2)");
  acquire("below", R"("parent":"a")");
  acquire("beside", R"("parent":"top")");
  attach("a", 10);
  const Texts before = jobs();
  const auto meanwhile = [&] {
    for (const char* job : {"top", "a", "below"}) {
      for (const char* method : {"Release", "Suspend", "Resume", "Repair"})
        EXPECT_EQ(on(method, job), "postponed") << method << ' ' << job;
      EXPECT_EQ(call("Resize", fmt::format(R"("job":"{}","bamount":3)", job)), "postponed") << job;
      EXPECT_EQ(attach(job, 11), "postponed") << job;
    }
    EXPECT_EQ(acquire("new", R"("parent":"a")"), "postponed");
    EXPECT_EQ(acquire("top", R"("source":"farm","attempt":1)"), "postponed");
    EXPECT_EQ(call("Reconcile", R"("source":"farm","jobs":[],"grace":0)"), "postponed");
    EXPECT_EQ(call("Release", R"("job":"beside","force":true)"), "postponed");
    EXPECT_EQ(jobs(), before);
    EXPECT_EQ(on("Suspend", "beside"), "2");
  };
  EXPECT_EQ(pausing("Repair", R"("job":"a")", meanwhile), "0-1");
  EXPECT_EQ(log_.find("refused"), std::string::npos) << log_;
  restart();
  EXPECT_EQ(jobs(),
            (Texts{"top 0-3 running", "a 0-1 running", "below 0 held", "beside 2 suspended"}));
}

TEST_F(PausedWalk, OtherJobsEndMeanwhileAndTheWalkedJobEndsAfterwards) {
  acquire("a", R"("ttl":1)");
  attach("a", 10);
  acquire("b", R"("pid":11)");
  const auto meanwhile = [&] {
    now_ = now_ + kHour;
    kernel_.end(11);
    kernel_.news.push_back(2);
    EXPECT_EQ(jobs(), Texts{"a 0 running"});
  };
  pausing("Repair", R"("job":"a")", meanwhile);
  EXPECT_EQ(jobs(), Texts{"a 0 lingering"});
}

}  // namespace
}  // namespace bindd
