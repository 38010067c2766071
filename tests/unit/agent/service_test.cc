// The service in virtual time, on described hosts.
#include <random>

#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

using ServiceTest = ServiceFixture;

TEST_F(ServiceTest, ARepeatGetsTheSameGrantAndOnlyALaterAttemptReplacesIt) {
  start("SCCCC");
  EXPECT_EQ(acquire("a", R"("bamount":2)"), "0-1");
  EXPECT_EQ(acquire("a", R"("binding":"bamount=2")"), "0-1");
  EXPECT_EQ(last().grant, 1);
  EXPECT_EQ(acquire("a", R"("bamount":3)"), "Invalid");
  EXPECT_EQ(acquire("a", R"("bamount":3,"attempt":1)"), "0-2");
  EXPECT_EQ(acquire("a", R"("bamount":3)"), "Invalid");
  call("Release", R"("job":"a","grant":1)");
  EXPECT_EQ(free(), "3");
}

TEST_F(ServiceTest, AUsersIdCannotBlockOrPoseAsASchedulers) {
  start("SCCCC", R"({"allow_users":true})");
  EXPECT_EQ(acquire("1", R"("source":"pbs")", 1000), "0");
  EXPECT_EQ(call("Status", R"("job":"1","source":"pbs")"), "NotFound");
  EXPECT_EQ(acquire("1", R"("source":"pbs","uid":1001)"), "1");
  EXPECT_EQ(on("Status", "1", 1000), "0");
  EXPECT_EQ(on("Status", "1", 1001), "1");
  EXPECT_EQ(on("Status", "1", 1002), "Invalid");
  EXPECT_EQ(call("Release", R"("job":"1","creator":0)", 1001), "NotPermitted");
}

TEST_F(ServiceTest, NoUserCanShadowAnothersJobOrReservation) {
  start("SCCCCCCCC");
  acquire("1", R"("source":"slurm","uid":1000,"bamount":3)");
  EXPECT_EQ(acquire("2", R"("source":"slurm","uid":1001,"bamount":2)"), "3-4");
  call("Reserve", R"("job":"course","from":"now","until":"+1h","users":[1001])");
  for (const char* id : {"2", "course", "step"}) acquire(id, R"("parent":"1")", 1000);

  EXPECT_EQ(attach("2", 10, 1001), "3-4");
  EXPECT_EQ(acquire("child", R"("parent":"2")", 1001), "3");
  EXPECT_EQ(acquire("guest", R"("parent":"course")", 1001), "5");
  EXPECT_EQ(on("Status", "2"), "3-4");
  EXPECT_EQ(on("Status", "2", 1000), "0");
  pid_ = 10;
  EXPECT_EQ(acquire("step", R"("run":true)", 1001), "4");
}

TEST_F(ServiceTest, AUsersImitationDoesNotHideAJobThatTheAgentLacks) {
  start("SCC", R"({"allow_users":true})");
  acquire("9", R"("source":"slurm")", 1000);
  call("Reconcile", R"("source":"slurm","jobs":["9"])");
  EXPECT_EQ(status().unknown, Texts{"slurm:9"});
}

TEST_F(ServiceTest, AListedStepKeepsItsJobAndASimilarIdDoesNot) {
  start("SCC");
  acquire("102", R"("source":"slurm")");
  acquire("102.0", R"("source":"slurm","parent":"102")");
  const auto reconcile = [&](std::string_view jobs) {
    return call("Reconcile", fmt::format(R"("source":"slurm","grace":0,"jobs":[{}])", jobs));
  };
  reconcile(R"("102.0")");
  EXPECT_EQ(jobs().size(), 2);
  reconcile(R"("1021","10[2].node1")");
  EXPECT_EQ(jobs(), Texts{});
}

TEST_F(ServiceTest, AWaiterIsNotHeldUpByOneWhoseAnchorIsGone) {
  start("SCC");
  acquire("a");
  EXPECT_EQ(acquire("ahead", R"("bamount":2,"wait":true,"pid":7)"), "queued");
  EXPECT_EQ(acquire("behind", R"("wait":true,"timeout":1)"), "queued");
  EXPECT_EQ(brief(service_->turn_away(ticket_ - 1, {ErrorKind::kNotFound, "it has ended"})),
            "NotFound");
  EXPECT_EQ(pass(), Texts{"1"});
}

TEST_F(ServiceTest, AWaiterIsJudgedByTheRulesOfTheTimeWhenItsTurnComes) {
  start("SC", R"({"allow_users":true})");
  acquire("a");
  EXPECT_EQ(acquire("b", R"("wait":true)", 1000), "queued");
  service_->change_site(Site(default_config(), site_->state()));
  on("Release", "a");
  EXPECT_EQ(pass(), Texts{"NotPermitted"});
}

TEST_F(ServiceTest, CancellingAReservationByForceFreesItsJobsCpus) {
  start("SCC");
  call("Reserve", R"("job":"r","from":"now","until":"+1h")");
  acquire("guest", R"("parent":"r")");
  attach("guest", 10);
  call("Release", R"("job":"r","force":true)");
  EXPECT_EQ(free(), "0-1");
}

TEST_F(ServiceTest, AResumedChildIsNotPutWhereASiblingLingers) {
  start("SCCCC");
  acquire("job", R"("bamount":2)");
  acquire("ended", R"("parent":"job")");
  acquire("live", R"("parent":"job")");
  attach("ended", 10);
  on("Release", "ended");
  on("Suspend", "job");
  acquire("other", R"("cpus":"1")");
  on("Resume", "job");
  EXPECT_EQ(jobs(), (Texts{"job 0,2 running", "ended 0 lingering", "live 2 held", "other 1 held"}));
}

TEST_F(ServiceTest, ForcingALingeringJobEndsNoNamesake) {
  start("SCC");
  acquire("42");
  attach("42", 10);
  acquire("42", R"("source":"slurm")");
  on("Release", "42");
  call("Release", R"("job":"42","force":true)");
  EXPECT_EQ(jobs(), Texts{"42 1 held"});
}

TEST_F(ServiceTest, AChildThatStaysSuspendedMovesWithItsParent) {
  start("SCC");
  acquire("job");
  acquire("lender", R"("parent":"job")");
  attach("lender", 10);
  on("Suspend", "lender");
  acquire("borrower", R"("parent":"job")");
  on("Suspend", "job");
  EXPECT_EQ(acquire("other"), "0");
  EXPECT_EQ(on("Resume", "job"), "1");
  EXPECT_EQ(kernel_.cpus_of(10), "1");

  // Lingering beside its borrower, it still goes along, and holds nobody back.
  on("Release", "lender");
  on("Release", "other");
  on("Suspend", "job");
  acquire("other", R"("allowed":"1")");
  EXPECT_EQ(on("Resume", "job"), "0");
  EXPECT_EQ(kernel_.cpus_of(10), "0");
}

TEST_F(ServiceTest, TheOrderOfSuspensionsDoesNotDependOnTheClock) {
  for (const Milliseconds step : {Milliseconds{0}, -kHour, kHour}) {
    start("SCC");
    acquire("job");
    acquire("lender", R"("parent":"job")");
    on("Suspend", "lender");
    acquire("borrower", R"("parent":"job")");
    now_.wall += step;
    on("Suspend", "job");
    restart();
    EXPECT_EQ(on("Resume", "job"), "0");
    EXPECT_EQ(jobs(), (Texts{"job 0 held", "lender 0 suspended", "borrower 0 held"}));
  }
}

TEST_F(ServiceTest, TheLatestLenderResumesThoughAllWereSuspendedInOneInstant) {
  start("SCC");
  acquire("job");
  for (const char* child : {"first", "second"}) {
    acquire(child, R"("parent":"job")");
    on("Suspend", child);
  }
  for (const auto& [latest, states] :
       {std::pair("second", Texts{"job 0 held", "first 0 suspended", "second 0 held"}),
        std::pair("first", Texts{"job 0 held", "first 0 held", "second 0 suspended"})}) {
    on("Resume", latest);
    on("Suspend", latest);
    on("Suspend", "job");
    restart();
    on("Resume", "job");
    EXPECT_EQ(jobs(), states);
    on("Suspend", latest);
  }
}

TEST_F(ServiceTest, AgesAndTimeLimitsDoNotDependOnTheClock) {
  start("SCC");
  acquire("a", R"("source":"pbs","walltime":"2h")");
  on("Suspend", "a");
  now_.wall += 24 * kHour;
  pass(30'000);
  on("Resume", "a");
  EXPECT_EQ(last().since, now_.wall / 1000 - 30);
  EXPECT_EQ(last().ends, (now_.wall + 2 * kHour) / 1000);
  call("Reconcile", R"("source":"pbs","jobs":[])");
  EXPECT_EQ(last<Reconciled>().spared, Texts{"a"});
  now_.wall -= 48 * kHour;
  pass(30'000);
  call("Reconcile", R"("source":"pbs","jobs":[])");
  EXPECT_EQ(last<Reconciled>().released, Texts{"a"});
}

TEST_F(ServiceTest, AnImplicitJobTakesEitherKindOfWhatItsRequestLeaves) {
  for (const char* limit :
       {R"("allowed":"1-3")", R"("bfilter":"ScCEE")", R"("bfilter":"first_core")"}) {
    start("SCCEE");
    EXPECT_EQ(acquire("a", fmt::format(R"("implicit":true,"counted":3,{})", limit)), "1-3");
  }
}

TEST_F(ServiceTest, AnImplicitJobOfBothKindsKeepsToItsDomainAndItsCount) {
  start("SCEESCCE");
  EXPECT_EQ(acquire("a", R"("implicit":true,"counted":3,"bwithin":"S","allowed":"0-4")"), "0-2");
  start("SETTCTT");
  EXPECT_EQ(acquire("a", R"("implicit":true,"counted":3,"counted_unit":"thread")"), "0,2-3");
}

TEST_F(ServiceTest, ASchedulerSharesCpusOnlyWithItsOwnJobs) {
  start("SCC");
  acquire("admins", R"("cpus":"0")");
  EXPECT_EQ(acquire("1", R"("source":"slurm","cpus":"0","overlap":true)"), "Busy");
  EXPECT_EQ(acquire("2", R"("source":"slurm","cpus":"1","overlap":true)"), "1");
  EXPECT_EQ(acquire("3", R"("source":"slurm","cpus":"1","overlap":true)"), "1");
}

TEST_F(ServiceTest, ALargeWaiterIsNotStarved) {
  start("SCCCC");
  acquire("a", R"("bamount":2)");
  EXPECT_EQ(acquire("large", R"("bamount":4,"wait":true)"), "queued");
  EXPECT_EQ(acquire("small", R"("wait":true)"), "queued");
  EXPECT_EQ(pass(), Texts{});
  on("Release", "a");
  EXPECT_EQ(pass(), Texts{"0-3"});
  on("Release", "large");
  EXPECT_EQ(pass(), Texts{"0"});
}

TEST_F(ServiceTest, AWaiterThatAnIdleHostWouldNotFitHoldsUpNobody) {
  start("SCCCC");
  EXPECT_EQ(acquire("odd", R"("bstart":"c","wait":true,"timeout":5)"), "queued");
  EXPECT_EQ(acquire("plain", R"("bamount":4,"wait":true)"), "0-3");
  EXPECT_EQ(pass(4999), Texts{});
  EXPECT_EQ(pass(1), Texts{"Busy"});
}

TEST_F(ServiceTest, EndingAParentEndsItsChildrenAndTheirWaiters) {
  start("SCCCC");
  acquire("job", R"("ttl":10)");
  EXPECT_EQ(acquire("step", R"("parent":"job")"), "0");
  EXPECT_EQ(acquire("next", R"("parent":"job","wait":true)"), "queued");
  EXPECT_EQ(pass(10'000), Texts{"NotFound"});
  EXPECT_EQ(free(), "0-3");
  EXPECT_TRUE(jobs().empty());
}

TEST_F(ServiceTest, ResumingMovesTheWholeTreeOrNothing) {
  start("SCCCC");
  acquire("a", R"("bamount":2)");
  acquire("step", R"("parent":"a")");
  on("Suspend", "a");
  EXPECT_EQ(acquire("b", R"("bamount":2)"), "0-1");
  EXPECT_EQ(acquire("c"), "2");
  EXPECT_EQ(on("Resume", "a"), "Busy");
  on("Status", "step");
  EXPECT_EQ(last().state, GrantState::kSuspended);
  on("Release", "c");
  EXPECT_EQ(on("Resume", "a"), "2-3");
  EXPECT_EQ(on("Status", "step"), "2");
}

TEST_F(ServiceTest, AJobHoldsNoMoreThanItsSchedulerCounted) {
  start("SXCTTCTTXCTTCTT");
  EXPECT_EQ(acquire("a", R"("bunit":"X","counted":1)"), "Never");
  EXPECT_EQ(acquire("a", R"("counted":1,"counted_unit":"thread")"), "Never");
  EXPECT_EQ(acquire("a", R"("bunit":"X","counted":2)"), "0-3");
  start("SXCTTCTTXCTTCTT", R"({"adapters":{"allow_oversize":true}})");
  EXPECT_EQ(acquire("a", R"("bunit":"X","counted":1)"), "0-3");
}

TEST_F(ServiceTest, AnImplicitJobTakesEitherKindOrRunsUnbound) {
  start("SCCEE");
  EXPECT_EQ(acquire("a", R"("implicit":true,"counted":3)"), "0-2");
  EXPECT_EQ(acquire("b", R"("implicit":true,"counted":2)"), "");
  EXPECT_TRUE(last_has("does not fit"));
  EXPECT_EQ(acquire("c", R"("implicit":true,"counted":1)"), "3");
}

TEST_F(ServiceTest, ObservingRecordsButRefusesNothing) {
  start("SCC", R"({"observe":true})");
  EXPECT_EQ(acquire("a", R"("bamount":2)"), "0-1");
  EXPECT_EQ(acquire("b", R"("wait":true)"), "");
  EXPECT_NE(log_.find("it would be refused"), std::string::npos);
  start("SCC", R"({"enabled":false})");
  EXPECT_EQ(acquire("a", R"("bamount":9)", 1000), "");
}

TEST_F(ServiceTest, ReservedCpusGoOnlyToJobsThatEndInTime) {
  start("SCCCC");
  EXPECT_EQ(call("Reserve", R"("job":"r","from":"+2h","until":"+3h","bamount":3,"users":[7])"),
            "0-2");
  EXPECT_EQ(acquire("endless"), "3");
  EXPECT_EQ(acquire("long", R"("walltime":"121m")"), "Busy");
  EXPECT_TRUE(last_has("reservation r"));
  EXPECT_EQ(acquire("short", R"("walltime":"2h")"), "0");
  EXPECT_EQ(acquire("early", R"("parent":"r")", 7), "Busy");
  EXPECT_EQ(acquire("stranger", R"("parent":"r")", 8), "NotPermitted");
  EXPECT_EQ(acquire("patient", R"("parent":"r","wait":true,"bamount":2)", 7), "queued");
  EXPECT_EQ(service_->alarms().wall, now_.wall + 2 * kHour);

  // The short job overruns: it is reported, and keeps its CPU.
  EXPECT_EQ(pass(2 * kHour), Texts{"1-2"});
  EXPECT_EQ(acquire("more", R"("parent":"r")", 7), "Busy");
  EXPECT_EQ(on("Status", "short"), "0");
  EXPECT_TRUE(last_has("overruns into reservation r"));
  pass(kHour);
  EXPECT_EQ(free(), "1-2");
}

TEST_F(ServiceTest, AReservationIsRefusedUnlessItIsCertain) {
  start("SCC");
  acquire("endless");
  acquire("short", R"("walltime":"1h")");
  EXPECT_EQ(call("Reserve", R"("job":"r","from":"+30m","until":"+2h")"), "Busy");
  EXPECT_EQ(call("Reserve", R"("job":"r","from":"+1h","until":"+2h")"), "1");
  EXPECT_EQ(call("Reserve", R"("job":"s","from":"+90m","until":"+3h")"), "Busy");
  EXPECT_EQ(call("Reserve", R"("job":"s","from":"+2h","until":"+3h")"), "1");
  EXPECT_EQ(call("Reserve", R"("job":"t","from":"+2h","until":"+3h","bamount":3)"), "Never");
  EXPECT_EQ(call("Reserve", R"("job":"t","from":"+2h","until":"+1h")"), "Invalid");
  EXPECT_EQ(call("Reserve", R"("job":"t","from":"+5h","until":"+6h")", 7), "NotPermitted");
}

TEST_F(ServiceTest, RandomCallsNeverGiveACpuTwoOwnersOrLeakOne) {
  start("SXCTTCTTCTTXCTTCTTCTTSXCTTCTTCTTXCTTCTTCTT");
  std::mt19937 random(1);
  const auto pick = [&](const Texts& choices) { return choices[random() % choices.size()]; };
  const Texts ids = {"a", "b", "c", "d", "e", "f", "g", "h"};
  const Ledger& ledger = service_->ledger();
  for (int step = 0; step < 2000; ++step) {
    const std::string method =
        pick({"Acquire", "Acquire", "Acquire", "Release", "Suspend", "Resume", "Reserve"});
    std::string parameters = fmt::format(R"("job":"{}")", pick(ids));
    if (method == "Reserve") parameters += R"(,"from":"+1h","until":"+3h","bamount":3)";
    if (method == "Acquire") {
      parameters +=
          fmt::format(R"(,"bamount":{},"bunit":"{}"{})", 1 + random() % 3, pick({"T", "C", "X"}),
                      pick({"", R"(,"walltime":"30m")", R"(,"parent":")" + pick(ids) + '"'}));
    }
    call(method, parameters);
    pass(kHour / 10);

    for (const auto& [grant, binding] : ledger.bindings()) {
      if (binding.is_suspended()) continue;
      if (const Holding* parent = ledger.find_holding(binding.drawn_from())) {
        ASSERT_TRUE(parent->cpus().contains(binding.cpus())) << step;
        ASSERT_FALSE(binding.parent != kNoGrant && ledger.at(binding.parent).is_suspended())
            << step;
      }
      for (const auto& [other, rival] : ledger.bindings()) {
        if (other >= grant || rival.is_suspended() || ledger.is_within(grant, other)) continue;
        ASSERT_FALSE(rival.cpus().intersects(binding.cpus())) << step;
      }
    }
  }
  EXPECT_GT(ledger.next_grant(), 200);
  for (const std::string& job : ids) on("Release", job);
  EXPECT_EQ(free(), "0-23");
}

}  // namespace
}  // namespace bindd
