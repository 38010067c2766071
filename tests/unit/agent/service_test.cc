// The service in virtual time, on described hosts.
#include "agent/service/service.h"

#include <gtest/gtest.h>

#include <random>

#include "agent/base/text.h"
#include "agent/service/offline_enforcers.h"

namespace bindd {
namespace {

constexpr Milliseconds kHour = 3'600'000;

class ServiceTest : public testing::Test {
 protected:
  void start(std::string_view topology, std::string_view config = "") {
    service_ = std::make_unique<Service>(
        Site(*parse_config(config), {.host = *parse_topology_string(topology)}), tracker_,
        controller_, nullptr, [this](Severity, const std::string& line) { log_ += line + '\n'; });
  }

  Outcome send(std::string method, std::string_view parameters, uid_t uid = 0) {
    const Caller caller{.uid = uid, .privileged = uid == 0, .process = ProcessId{1, 1}};
    return service_->handle({++ticket_, caller, std::move(method),
                             *parse_json_object(fmt::format("{{{}}}", parameters))},
                            now_);
  }

  // The answer's CPUs, or the error's short name, or "queued".
  std::string call(std::string method, std::string_view parameters, uid_t uid = 0) {
    const Outcome outcome = send(std::move(method), parameters, uid);
    return std::holds_alternative<Queued>(outcome) ? "queued" : brief(std::get<Reply>(outcome));
  }

  std::string brief(const Reply& reply) {
    last_ = reply.parameters;
    if (reply.error.empty()) return std::string(text_at(last_, "cpus"));
    return reply.error.substr(reply.error.rfind('.') + 1);
  }

  std::string acquire(std::string_view job, std::string_view more = "", uid_t uid = 0) {
    return call("Acquire", fmt::format(R"("job":"{}"{}{})", job, more.empty() ? "" : ",", more),
                uid);
  }
  std::string on(std::string method, std::string_view job, uid_t uid = 0) {
    return call(std::move(method), fmt::format(R"("job":"{}")", job), uid);
  }
  std::string free() {
    call("Status", "");
    return std::string(text_at(last_, "free"));
  }

  // The answers that waiters get once this much time has passed.
  std::vector<std::string> pass(Milliseconds time = 0) {
    now_.wall += time;
    now_.since_boot += time;
    std::vector<std::string> answers;
    for (const auto& [ticket, reply] : service_->advance(now_, [](Ticket) { return false; })) {
      answers.push_back(brief(reply.value()));
    }
    return answers;
  }

  bool last_has(std::string_view text) const {
    return json::serialize(last_).find(text) != std::string::npos;
  }

  using Texts = std::vector<std::string>;
  OfflineTracker tracker_;
  OfflineController controller_;
  std::unique_ptr<Service> service_;
  Now now_{1'800'000'000'000, 1000};
  Ticket ticket_ = 0;
  json::object last_;
  std::string log_;
};

TEST_F(ServiceTest, ARepeatGetsTheSameGrantAndOnlyALaterAttemptReplacesIt) {
  start("SCCCC");
  EXPECT_EQ(acquire("a", R"("bamount":2)"), "0-1");
  EXPECT_EQ(acquire("a", R"("binding":"bamount=2")"), "0-1");
  EXPECT_EQ(integer_at(last_, "grant"), 1);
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
  EXPECT_EQ(on("Status", "1", 1001), "Invalid");
  EXPECT_EQ(call("Release", R"("job":"1","creator":0)", 1001), "NotPermitted");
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
  EXPECT_TRUE(array_at(last_, "jobs").empty());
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
  EXPECT_EQ(text_at(last_, "state"), "suspended");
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
  EXPECT_EQ(service_->alarms(now_).wall, now_.wall + 2 * kHour);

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
  const Texts jobs = {"a", "b", "c", "d", "e", "f", "g", "h"};
  const Ledger& ledger = service_->ledger();
  for (int step = 0; step < 2000; ++step) {
    const std::string method =
        pick({"Acquire", "Acquire", "Acquire", "Release", "Suspend", "Resume", "Reserve"});
    std::string parameters = fmt::format(R"("job":"{}")", pick(jobs));
    if (method == "Reserve") parameters += R"(,"from":"+1h","until":"+3h","bamount":3)";
    if (method == "Acquire") {
      parameters +=
          fmt::format(R"(,"bamount":{},"bunit":"{}"{})", 1 + random() % 3, pick({"T", "C", "X"}),
                      pick({"", R"(,"walltime":"30m")", R"(,"parent":")" + pick(jobs) + '"'}));
    }
    call(method, parameters);
    pass(kHour / 10);

    for (const auto& [grant, binding] : ledger.bindings()) {
      if (!binding.holds_cpus()) continue;
      if (const Binding* parent = ledger.find(binding.parent)) {
        ASSERT_TRUE(parent->cpus.contains(binding.cpus) && !parent->suspended_at) << step;
      }
      for (const auto& [other, rival] : ledger.bindings()) {
        if (other >= grant || !rival.holds_cpus() || ledger.is_within(grant, other)) continue;
        ASSERT_FALSE(rival.cpus.intersects(binding.cpus)) << step;
      }
    }
  }
  EXPECT_GT(ledger.next_grant(), 200);
  for (const std::string& job : jobs) on("Release", job);
  EXPECT_EQ(free(), "0-23");
}

}  // namespace
}  // namespace bindd
