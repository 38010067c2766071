// A call that comes again with its id has no second effect, whatever has happened meanwhile.
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

// The parameter says whether the agent restarts before the repeat.
class Repeats : public ServiceFixture, public testing::WithParamInterface<bool> {
 protected:
  void SetUp() override { start("SCCCC"); }

  std::string first(std::string method, std::string parameters) {
    method_ = std::move(method);
    parameters_ = std::move(parameters);
    return send();
  }
  std::string again() {
    if (GetParam()) restart();
    return send();
  }

 private:
  std::string send() {
    call_id_ = 77;
    std::string answer = call(method_, parameters_);
    call_id_ = 0;
    return answer;
  }

  std::string method_;
  std::string parameters_;
};

TEST_P(Repeats, AnAcquireRevivesNoJob) {
  EXPECT_EQ(first("Acquire", R"("job":"a")"), "0");
  EXPECT_EQ(again(), "0");
  on("Release", "a");
  EXPECT_EQ(again(), "NotFound");
  EXPECT_EQ(jobs(), Texts{});
}

TEST_P(Repeats, NorDoesOneThatFoundItsJobMade) {
  acquire("a");
  EXPECT_EQ(first("Acquire", R"("job":"a")"), "0");
  on("Release", "a");
  EXPECT_EQ(again(), "NotFound");
}

TEST_P(Repeats, NorDoesOneThatWaited) {
  acquire("all", R"("bamount":4)");
  EXPECT_EQ(first("Acquire", R"("job":"a","wait":true)"), "queued");
  on("Release", "all");
  EXPECT_EQ(pass(), Texts{"0"});
  on("Release", "a");
  EXPECT_EQ(again(), "NotFound");
}

TEST_P(Repeats, ARunKeepsTheNumberedIdThatItGot) {
  acquire("a", R"("run":true)");
  pid_ = 2;
  EXPECT_EQ(first("Acquire", R"("job":"a","run":true)"), "1");
  EXPECT_EQ(again(), "1");
  EXPECT_EQ(jobs(), (Texts{"a 0 running", "a.2 1 running"}));
}

TEST_P(Repeats, AResizeUndoesNoLaterOne) {
  acquire("a");
  EXPECT_EQ(first("Resize", R"("job":"a","bamount":3)"), "0-2");
  call("Resize", R"("job":"a","bamount":2)");
  EXPECT_EQ(again(), "0-1");
}

TEST_P(Repeats, ASuspendUndoesNoResume) {
  acquire("a");
  first("Suspend", R"("job":"a")");
  on("Resume", "a");
  EXPECT_EQ(again(), "0");
  EXPECT_EQ(jobs(), Texts{"a 0 held"});
}

TEST_P(Repeats, AResumeUndoesNoSuspendThoughItHadNothingToDo) {
  acquire("a");
  first("Resume", R"("job":"a")");
  on("Suspend", "a");
  again();
  EXPECT_EQ(jobs(), Texts{"a 0 suspended"});
}

TEST_P(Repeats, AnAttachTakesNoProcessBack) {
  acquire("a");
  acquire("b");
  first("Attach", R"("job":"a","pid":7)");
  attach("b", 7);
  EXPECT_EQ(again(), "0");
  EXPECT_EQ(kernel_.cpus_of(7), "1");
}

TEST_P(Repeats, AReserveRevivesNoReservation) {
  EXPECT_EQ(first("Reserve", R"("job":"r","from":"+1h","until":"+2h")"), "0");
  pass(5000);
  EXPECT_EQ(again(), "0");
  on("Release", "r");
  EXPECT_EQ(again(), "NotFound");
}

TEST_P(Repeats, AReleaseThatFoundNothingEndsNoLaterJob) {
  first("Release", R"("job":"a")");
  acquire("a");
  again();
  EXPECT_EQ(jobs(), Texts{"a 0 held"});
}

TEST_P(Repeats, AReconcileEndsNoLaterJob) {
  first("Reconcile", R"("source":"pbs","jobs":[],"grace":0)");
  acquire("1", R"("source":"pbs")");
  again();
  EXPECT_EQ(jobs(), Texts{"1 0 held"});
}

TEST_P(Repeats, ACallThatWasUndoneIsTriedAgain) {
  acquire("a");
  const GrantNumber grant = last().grant;
  attach("a", 7);
  kernel_.stuck = grant;
  EXPECT_EQ(first("Resize", R"("job":"a","bamount":3)"), "NotEnforced");
  kernel_.stuck = kNoGrant;
  EXPECT_EQ(again(), "0-2");
}

INSTANTIATE_TEST_SUITE_P(AcrossARestartOrNot, Repeats, testing::Bool());

}  // namespace
}  // namespace bindd
