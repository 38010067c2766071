// The committer takes every change through the whole list of controllers.
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

// Stands for the controller of another resource, which it sizes by the grant's CPUs.
struct FakeController final : Controller {
  Result<> apply(const Confinement& confinement) override {
    if (refuses) return Error{ErrorKind::kEnforcement, "the limit did not take"};
    if (on_apply) on_apply();
    limits[confinement.grant] = describe(confinement);
    return Done{};
  }
  void remove(GrantNumber grant) override { limits.erase(grant); }
  void recover(const Confinement& confinement, std::span<const ProcessId> processes) override {
    if (!processes.empty()) limits[confinement.grant] = describe(confinement);
  }

  static std::string describe(const Confinement& confinement) {
    return fmt::format("{} in {}", confinement.held.cpus, confinement.cgroup.directory);
  }

  std::map<GrantNumber, std::string> limits;
  bool refuses = false;
  std::function<void()> on_apply;
};

class ControllerList : public ServiceFixture {
 protected:
  using Limits = std::map<GrantNumber, std::string>;

  void SetUp() override { start("SCCCC"); }
  std::string grow() { return call("Resize", R"("job":"a","bamount":2)"); }

  FakeController& second_ = add_controller<FakeController>();
  FakeController& third_ = add_controller<FakeController>();
};

TEST_F(ControllerList, EachAppliesItsPartBeforeAProcessEnters) {
  third_.on_apply = [&] { EXPECT_TRUE(kernel_.grants.empty()); };
  EXPECT_EQ(acquire("a", R"("run":true)"), "0");
  EXPECT_EQ(second_.limits, (Limits{{1, "0 in /grant-1"}}));
  EXPECT_EQ(third_.limits, second_.limits);
}

TEST_F(ControllerList, EachFollowsAChangeAndRemovesItsPartAtTheEnd) {
  acquire("a", R"("run":true)");
  EXPECT_EQ(grow(), "0-1");
  EXPECT_EQ(second_.limits, (Limits{{1, "0-1 in /grant-1"}}));
  EXPECT_EQ(third_.limits, second_.limits);
  kernel_.end(pid_);
  EXPECT_EQ(jobs(), Texts{});
  EXPECT_EQ(second_.limits, Limits{});
  EXPECT_EQ(third_.limits, Limits{});
}

TEST_F(ControllerList, AFailureOfTheLastTakesAChangeBackFromAll) {
  acquire("a", R"("run":true)");
  third_.refuses = true;
  EXPECT_EQ(grow(), "NotEnforced");
  EXPECT_EQ(jobs(), Texts{"a 0 running"});
  EXPECT_EQ(kernel_.cpus_of(pid_), "0");
  EXPECT_EQ(second_.limits, (Limits{{1, "0 in /grant-1"}}));
}

TEST_F(ControllerList, AControllerThatKeepsFailingDoesNotStopTheRollBack) {
  acquire("a", R"("run":true)");
  third_.limits.clear();
  second_.refuses = true;
  EXPECT_EQ(grow(), "NotEnforced");
  EXPECT_EQ(kernel_.cpus_of(pid_), "0");
  EXPECT_EQ(third_.limits, (Limits{{1, "0 in /grant-1"}}));
}

TEST_F(ControllerList, AFailureKeepsAProcessOutAndLeavesNoPart) {
  acquire("held");
  third_.refuses = true;
  EXPECT_EQ(acquire("a", R"("run":true)"), "NotEnforced");
  EXPECT_EQ(attach("held", 10), "NotEnforced");
  EXPECT_EQ(jobs(), Texts{"held 0 held"});
  EXPECT_TRUE(kernel_.grants.empty());
  EXPECT_EQ(second_.limits, Limits{});
}

TEST_F(ControllerList, AFailedSecondProcessLeavesTheFirstConfined) {
  acquire("a", R"("run":true)");
  third_.refuses = true;
  EXPECT_EQ(attach("a", 10), "NotEnforced");
  EXPECT_EQ(second_.limits, (Limits{{1, "0 in /grant-1"}}));
}

TEST_F(ControllerList, EachRecoversItsPartAfterARestart) {
  acquire("a", R"("run":true)");
  second_.limits.clear();
  third_.limits.clear();
  second_.refuses = third_.refuses = true;  // so that only recover() can bring the limits back
  restart();
  EXPECT_EQ(second_.limits, (Limits{{1, "0 in /grant-1"}}));
  EXPECT_EQ(third_.limits, second_.limits);
}

}  // namespace
}  // namespace bindd
