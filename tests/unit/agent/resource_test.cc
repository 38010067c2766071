// Memory as a held quantity, and what the pool counts.
#include "agent/ledger/resources/resource.h"

#include "agent/ledger/invariants.h"
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

constexpr int64_t kGibibyte = int64_t{1} << 30;

class MemoryTest : public ServiceFixture {
 protected:
  void SetUp() override { start_with("{}"); }

  // The host has 8G, beside a GPU's memory.
  void start_with(std::string_view config) {
    Topology::Blueprint host = parse_topology_string("SCCCCCCCC")->topology->blueprint();
    host.memory = {{0, CpuSet::range(0, 7), 8 * kGibibyte, "DRAM"},
                   {1, CpuSet::range(0, 7), 96 * kGibibyte, "GPUMemory"}};
    site_.emplace(*parse_config(config), HostState{.host = {std::make_shared<Topology>(host)}});
    store_ = {};
    restart();
  }
  static std::string asking(int gibibytes, std::string_view more = "") {
    return fmt::format(R"("mem":"{}G"{})", gibibytes, more);
  }
  int64_t unheld() { return status().free_mem_bytes.value_or(-kGibibyte) / kGibibyte; }
};

TEST_F(MemoryTest, ThePoolRefusesMoreThanIsLeft) {
  EXPECT_EQ(acquire("a", asking(5)), "0");
  EXPECT_EQ(last().mem_bytes, 5 * kGibibyte);
  EXPECT_EQ(acquire("b", asking(4)), "Busy");
  EXPECT_TRUE(last_has("4G of memory needed, 3G free; job a holds 5G"));
  EXPECT_EQ(acquire("b", asking(4, R"(,"cores":9)")), "Never");
  EXPECT_EQ(acquire("b", asking(9)), "Never");
  EXPECT_TRUE(last_has("9G of memory needed, but the host has 8G"));
  EXPECT_EQ(acquire("b", asking(3)), "1");
  EXPECT_EQ(acquire("c", asking(2, R"(,"wait":true)")), "queued");
  on("Release", "a");
  EXPECT_EQ(pass(), Texts{"0"});
  EXPECT_EQ(unheld(), 3);
}

TEST_F(MemoryTest, ChildrenDivideTheirParents) {
  acquire("job", asking(5, R"(,"bamount":3)"));
  EXPECT_EQ(acquire("a", asking(6, R"(,"parent":"job")")), "Never");
  EXPECT_EQ(acquire("a", asking(3, R"(,"parent":"job")")), "0");
  EXPECT_EQ(acquire("b", asking(3, R"(,"parent":"job")")), "Busy");
  EXPECT_EQ(acquire("b", asking(2, R"(,"parent":"job")")), "1");
  EXPECT_EQ(unheld(), 3);
}

TEST_F(MemoryTest, ASuspendedJobLendsItsCpusAndKeepsItsMemory) {
  acquire("a", asking(5));
  on("Suspend", "a");
  restart();
  EXPECT_EQ(unheld(), 3);
  EXPECT_EQ(call("Reserve", asking(4, R"(,"job":"r","from":"now","until":"+1h")")), "Busy");
  EXPECT_EQ(acquire("b", asking(4)), "Busy");
  EXPECT_EQ(acquire("b", asking(3)), "0");
  EXPECT_EQ(on("Resume", "a"), "1");
  EXPECT_EQ(unheld(), 0);
  on("Suspend", "a");
  EXPECT_EQ(acquire("c", asking(5, R"(,"wait":true)")), "queued");
  on("Release", "a");
  EXPECT_EQ(pass(), Texts{"1"});
}

TEST_F(MemoryTest, AReservationKeepsItForItsOwnJobs) {
  call("Reserve", asking(5, R"(,"job":"r","from":"now","until":"+1h","bamount":2)"));
  EXPECT_EQ(acquire("guest", asking(3, R"(,"parent":"r")")), "0");
  EXPECT_EQ(unheld(), 3);
  EXPECT_EQ(acquire("other", asking(4)), "Busy");
  EXPECT_EQ(acquire("other", asking(3)), "2");
  EXPECT_EQ(acquire("second", asking(3, R"(,"parent":"r")")), "Busy");
  EXPECT_EQ(acquire("second", asking(2, R"(,"parent":"r")")), "1");
}

TEST_F(MemoryTest, AJobThatOverrunsKeepsItFromAReservationsJobs) {
  acquire("late", asking(6, R"(,"walltime":"1h")"));
  call("Reserve", asking(5, R"(,"job":"r","from":"+2h","until":"+9h","bamount":2)"));
  pass(3 * kHour);
  EXPECT_EQ(acquire("guest", asking(3, R"(,"parent":"r")")), "Busy");
  EXPECT_TRUE(last_has("3G of memory needed, 2G free"));
  EXPECT_EQ(acquire("guest", asking(2, R"(,"parent":"r")")), "1");
}

TEST_F(MemoryTest, ItOutlivesAResizeAndARestart) {
  acquire("a", asking(5));
  EXPECT_EQ(call("Resize", R"("job":"a","bamount":2)"), "0-1");
  restart();
  EXPECT_EQ(unheld(), 3);
  EXPECT_EQ(acquire("b", asking(4)), "Busy");
}

TEST_F(MemoryTest, AResizeChangesItWithinWhatOthersHold) {
  acquire("a", asking(4, R"(,"cores":2)"));
  acquire("child", asking(2, R"(,"parent":"a")"));
  acquire("b", asking(2));
  const auto resize = [&](int size) { return call("Resize", asking(size, R"(,"job":"a")")); };
  EXPECT_EQ(resize(9), "Never");
  EXPECT_EQ(resize(7), "Busy");
  EXPECT_EQ(resize(1), "Busy");
  EXPECT_TRUE(last_has("children hold 2G"));
  EXPECT_EQ(unheld(), 2);
  EXPECT_EQ(resize(6), "0-1");
  EXPECT_EQ(acquire("c", asking(4, R"(,"wait":true)")), "queued");
  EXPECT_EQ(resize(2), "0-1");
  EXPECT_EQ(pass(), Texts{"3"});
}

TEST_F(MemoryTest, TheSitesDefaultPassesOverChildrenAndSchedulersJobs) {
  start_with(R"({"allow_users":true,"defaults":{"mem":"2G"}})");
  acquire("a", R"("cores":2)");
  EXPECT_EQ(acquire("one", R"("parent":"a")"), "0");
  EXPECT_EQ(acquire("two", R"("parent":"a")"), "1");
  acquire("batch", R"("source":"pbs")");
  EXPECT_FALSE(last_has("mem="));
  EXPECT_EQ(call("Resize", R"("job":"batch","source":"pbs","cores":2)"), "2-3");
  EXPECT_EQ(unheld(), 6);
  acquire("pretender", R"("source":"pbs")", 1000);
  EXPECT_EQ(unheld(), 4);
}

TEST_F(MemoryTest, TheInvariantsCatchAPlanThatOverdrawsIt) {
  acquire("a", asking(5));
  Ledger ledger = service_->ledger();
  Binding greedy = ledger.at(1);
  greedy.grant = 2;
  greedy.allocation = {{.memory = 4 * kGibibyte}};
  const Result<> checked =
      check_invariants(ledger, ledger.apply({.put = {greedy}}), site_->topology());
  ASSERT_FALSE(checked);
  EXPECT_TRUE(checked.error().message.ends_with("would have 1G of memory too much"));
}

using PoolTest = ServiceFixture;

TEST_F(PoolTest, FitCountsWhatAPlainRequestCanHave) {
  start("SCCCC");
  call("Reserve", R"("job":"r","from":"+720h","until":"+721h","bamount":3)");
  call("Fit", "");
  EXPECT_EQ(count_named(last<HostFit>().available, "C"), 1);
  EXPECT_EQ(count_named(last<HostFit>().capacity, "C"), 4);
  EXPECT_EQ(acquire("a", R"("bamount":2)"), "Busy");
  EXPECT_EQ(acquire("a"), "3");
}

}  // namespace
}  // namespace bindd
