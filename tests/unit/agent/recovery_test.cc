// What a new agent makes of the journal and of the live system.
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

using RecoveryTest = ServiceFixture;

TEST_F(RecoveryTest, EveryKindOfHoldingComesBack) {
  start("NSCCCCNSCCCC");
  call("Reserve", R"("job":"r","from":"now","until":"+2h","bamount":2)");
  acquire("guest", R"("parent":"r","walltime":"1h")");
  acquire("job", R"("bamount":3,"ttl":60,"bmem":"local")");
  acquire("step", R"("parent":"job")");
  attach("step", 10);
  on("Release", "step");
  acquire("unbound", R"("implicit":true,"counted":99)");
  on("Suspend", "job");
  status();
  const std::string before = last_;
  restart();
  status();
  EXPECT_EQ(last_, before);
}

TEST_F(RecoveryTest, WhatEndedMeanwhileIsEnded) {
  start("SCCCC");
  acquire("anchored", R"("pid":7)");
  acquire("brief", R"("ttl":1)");
  acquire("kept");
  acquire("run", R"("run":true)");
  kernel_.end_unnoticed(7);
  kernel_.end_unnoticed(pid_);
  now_ = now_ + 1000;
  restart();
  EXPECT_EQ(jobs(), Texts{"kept 2 held"});
}

TEST_F(RecoveryTest, AnAnchorThatCannotBeWatchedIsNotTakenForDead) {
  start("SCC");
  acquire("anchored", R"("pid":7)");
  kernel_.refuses = true;
  restart();
  EXPECT_EQ(jobs(), Texts{"anchored 0 held"});
}

TEST_F(RecoveryTest, ALiveCgroupHoldsItsCpusWithoutAJournal) {
  start("SCCCC");
  acquire("noted", R"("bamount":2,"uid":7)");
  acquire("nameless");
  attach("noted", 10);
  attach("nameless", 11);
  kernel_.cgroups.at(2).note = "junk";
  store_ = {};
  restart();
  EXPECT_EQ(jobs(), (Texts{"noted 0-1 running", "recovered-2 2 running"}));
  EXPECT_EQ(acquire("next"), "3");
  EXPECT_EQ(last().grant, 3);
}

TEST_F(RecoveryTest, ALaterGrantShowsThatAReleaseWasLost) {
  start("SCC");
  acquire("a");
  on("Release", "a");
  acquire("b");
  store_.bindings[store_.bindings.find("drop")] = 'x';
  restart();
  EXPECT_EQ(jobs(), Texts{"b 0 held"});
}

class LostRecordTest : public ServiceFixture {
 protected:
  void SetUp() override { start("SCCCCCC"); }

  // Makes a call, and changes one byte of the line that records it.
  void lose(std::string_view method, std::string_view parameters) {
    const size_t line = store_.bindings.size();
    call(method, parameters);
    store_.bindings.at(line + 20) ^= 1;
  }
};

TEST_F(LostRecordTest, AChildShowsThatItsParentHadGrown) {
  acquire("job");
  lose("Resize", R"("job":"job","bamount":3)");
  acquire("step", R"("parent":"job","bamount":2)");
  acquire("task", R"("parent":"step","bamount":2)");
  for (int restarts = 0; restarts < 2; ++restarts) {
    restart();
    EXPECT_EQ(jobs(), (Texts{"job 0-1 held", "step 0-1 held", "task 0-1 held"}));
    EXPECT_EQ(free(), "2-5");
  }
}

TEST_F(LostRecordTest, AChildShowsThatItsParentHadResumed) {
  acquire("job", R"("bamount":2)");
  on("Suspend", "job");
  lose("Resume", R"("job":"job")");
  acquire("step", R"("parent":"job")");
  restart();
  EXPECT_EQ(free(), "2-5");
}

TEST_F(LostRecordTest, RunningProcessesShowThatAJobHadResumed) {
  for (const auto& [job, pid] : {std::pair("stopped", 10), std::pair("running", 11)}) {
    acquire(job);
    attach(job, pid);
    on("Suspend", job);
  }
  kernel_.stopped = {10};
  lose("Resume", R"("job":"running")");
  for (auto& [grant, cgroup] : kernel_.cgroups) cgroup.note.clear();
  restart();
  EXPECT_EQ(jobs(), (Texts{"stopped 0 suspended", "running 0 running"}));
}

TEST_F(LostRecordTest, AJobThatHadShrunkKeepsWhatNobodyTook) {
  acquire("job", R"("bamount":4)");
  lose("Resize", R"("job":"job","bamount":2)");
  acquire("next", R"("bamount":3)");
  restart();
  EXPECT_EQ(jobs(), (Texts{"job 0-1 held", "next 2-4 held"}));
}

TEST_F(LostRecordTest, AnOlderJobThatGrewOverAReleasedOneStays) {
  acquire("job");
  acquire("gone");
  lose("Release", R"("job":"gone")");
  call("Resize", R"("job":"job","bamount":2)");
  restart();
  EXPECT_EQ(jobs(), Texts{"job 0-1 held"});
}

TEST_F(LostRecordTest, AReleasedChildDoesNotWidenAParentThatHasShrunkSince) {
  acquire("job", R"("bamount":2)");
  acquire("gone", R"("parent":"job","allowed":"1")");
  lose("Release", R"("job":"gone")");
  call("Resize", R"("job":"job","bamount":1)");
  acquire("next");
  restart();
  EXPECT_EQ(jobs(), (Texts{"job 0 held", "next 1 held"}));
}

TEST_F(RecoveryTest, ItServesWhatItHasOnAFullDisk) {
  start("SCC");
  acquire("a");
  store_.is_full = true;
  restart();
  EXPECT_EQ(jobs(), Texts{"a 0 held"});
  EXPECT_NE(log_.find("refused until the journal can be written"), std::string::npos);
}

TEST_F(RecoveryTest, ARunThatIsSentAgainDoesNotNestInItself) {
  start("SCC");
  call_id_ = 77;
  EXPECT_EQ(call("Acquire", R"("run":true,"wait":true)"), "0");
  restart();
  restart();
  EXPECT_EQ(call("Acquire", R"("run":true,"wait":true)"), "0");
  EXPECT_EQ(jobs(), Texts{"run-1 0 running"});
  call_id_ = 78;
  call("Acquire", R"("run":true)");
  EXPECT_EQ(last().parent, "run-1");
}

TEST_F(RecoveryTest, AReleaseThatIsSentAgainEndsNoNamesake) {
  start("SCC");
  acquire("42");
  acquire("42", R"("source":"slurm")");
  call_id_ = 77;
  on("Release", "42");
  restart();
  on("Release", "42");
  EXPECT_TRUE(last<Released>().released);
  EXPECT_EQ(jobs(), Texts{"42 1 held"});
}

}  // namespace
}  // namespace bindd
