// A change is made whole or not at all, whichever step of its commit fails.
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

using CommitTest = ServiceFixture;

TEST_F(CommitTest, WhatTheStoreRefusesIsNeitherHeldNorEnforced) {
  start("SCCCC");
  acquire("a");
  acquire("asleep");
  on("Suspend", "asleep");
  call("Reserve", R"("job":"r","from":"+1h","until":"+2h")");
  const Texts before = jobs();
  const size_t logged = log_.size();

  store_.is_full = true;
  EXPECT_EQ(acquire("b", R"("run":true)"), "Busy");
  EXPECT_EQ(acquire("a", R"("attempt":1)"), "Busy");
  EXPECT_EQ(attach("a", 10), "Busy");
  EXPECT_EQ(on("Suspend", "a"), "Busy");
  EXPECT_EQ(on("Resume", "asleep"), "Busy");
  EXPECT_EQ(on("Release", "a"), "Busy");
  EXPECT_EQ(on("Release", "r"), "Busy");
  EXPECT_EQ(call("Reserve", R"("job":"s","from":"+1h","until":"+2h")"), "Busy");
  EXPECT_EQ(jobs(), before);
  EXPECT_EQ(status().reservations.size(), 1);
  EXPECT_TRUE(kernel_.cgroups.empty());
  EXPECT_EQ(log_.find("released", logged), std::string::npos);
}

TEST_F(CommitTest, AJobEndsThoughThatCannotBeRecorded) {
  start("SCC");
  acquire("a", R"("run":true)");
  store_.is_full = true;
  kernel_.end(pid_);
  EXPECT_EQ(free(), "0-1");
  EXPECT_TRUE(store_.is_behind());
  restart();
  EXPECT_EQ(free(), "0-1");
}

TEST_F(CommitTest, AGrantThatCannotBeEnforcedIsUndoneInTheJournalToo) {
  start("SCC");
  kernel_.refuses = true;
  EXPECT_EQ(acquire("a", R"("run":true)"), "NotEnforced");
  EXPECT_EQ(acquire("b", R"("pid":7)"), "NotEnforced");
  EXPECT_EQ(jobs(), Texts{});
  EXPECT_EQ(log_.find("granted"), std::string::npos);
  EXPECT_TRUE(read_journal(store_.bindings, now_).ledger.bindings().empty());
}

TEST_F(CommitTest, AMoveThatFailsHalfWayIsTakenBack) {
  start("SCCCC");
  acquire("job", R"("bamount":2)");
  acquire("step", R"("parent":"job")");
  attach("job", 10);
  attach("step", 11);
  on("Suspend", "job");
  acquire("borrower", R"("bamount":2)");
  const Texts before = jobs();

  kernel_.stuck = 2;
  EXPECT_EQ(on("Resume", "job"), "NotEnforced");
  EXPECT_EQ(kernel_.cpus_of(10), "0-1");
  EXPECT_EQ(jobs(), before);
  restart();
  EXPECT_EQ(jobs(), before);

  kernel_.stuck = 0;
  EXPECT_EQ(on("Resume", "job"), "2-3");
  EXPECT_EQ(kernel_.cpus_of(11), "2");
}

TEST_F(CommitTest, ACgroupIsJournalledBeforeItIsConfinedInPlace) {
  start("SCC");
  acquire("a");
  const auto journalled = [&] {
    return read_journal(store_.bindings, now_).ledger.at(1).presence.cgroup;
  };
  CgroupRecord at_the_time;
  kernel_.before_attaching = [&] { at_the_time = journalled(); };
  kernel_.refuses = true;
  EXPECT_EQ(call("Attach", R"("job":"a","pid":7,"in_place":true)"), "NotEnforced");
  EXPECT_EQ(at_the_time, (CgroupRecord{"/theirs", true, CpuSet::range(0, 63)}));
  EXPECT_EQ(journalled(), CgroupRecord{});
}

TEST_F(CommitTest, AFaultyPlanIsCaught) {
  start("SCCCC");
  const Events events;
  Committer committer(*site_, {store_, kernel_, kernel_}, events);
  const auto put = [&](GrantNumber grant, std::string_view cpus, GrantNumber parent) {
    Binding binding{{.grant = grant,
                     .key = {"x"},
                     .spec = std::make_shared<Spec>(),
                     .allocation = {{*CpuSet::parse(cpus)}}},
                    parent};
    const Result<> done = committer.commit({.change = {.put = {binding}}});
    return done ? "" : done.error().message;
  };
  EXPECT_EQ(put(1, "0-1", kNoGrant), "");
  EXPECT_EQ(put(2, "0", 1), "");
  EXPECT_TRUE(put(3, "1-2", kNoGrant).ends_with("would share CPU 1 with 'x'"));
  EXPECT_TRUE(put(3, "0", 1).ends_with("would share CPU 0 with 'x'"));
  EXPECT_TRUE(put(3, "1-2", 1).ends_with("would have CPU 2 outside its parent"));
  EXPECT_TRUE(put(1, "2-3", kNoGrant).ends_with("would have CPU 0 outside its parent"));
  EXPECT_FALSE(committer.commit({.change = {.drop = {1}}}));
  EXPECT_EQ(committer.ledger().held_below(kNoGrant).to_string(), "0-1");
  EXPECT_EQ(read_journal(store_.bindings, now_).ledger.bindings().size(), 2);
}

TEST_F(CommitTest, AQueryEndsNothingButARefusalLooksFirst) {
  start("SC");
  acquire("a", R"("run":true)");
  kernel_.end_unnoticed(pid_++);
  const std::string journal = store_.bindings;
  EXPECT_EQ(call("Place", ""), "Busy");
  EXPECT_EQ(on("Status", "a"), "0");
  EXPECT_EQ(free(), "");
  EXPECT_EQ(store_.bindings, journal);
  EXPECT_EQ(acquire("b"), "0");
}

}  // namespace
}  // namespace bindd
