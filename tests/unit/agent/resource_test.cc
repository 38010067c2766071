// A quantity is held like CPUs, by one more entry in the list of resources and no other code.
#include "agent/ledger/resources/resource.h"

#include "agent/api/encode.h"
#include "agent/ledger/invariants.h"
#include "tests/unit/agent/service_fixture.h"

namespace bindd {
namespace {

// The host has 8 bytes, and a request asks for one for each of its slots.
class TestMemory final : public Resource {
  bool is_in(const Resources& some) const override { return some.memory > 0; }
  void add(Resources& sum, const Resources& part) const override { sum.memory += part.memory; }
  void subtract(Resources& rest, const Resources& part) const override {
    rest.memory -= std::min(rest.memory, part.memory);
  }
  bool overlap(const Resources& /*one*/, const Resources& /*other*/) const override {
    return false;
  }
  void add_all_of(const Topology& /*host*/, Resources& sum) const override { sum.memory += 8; }
  std::string describe(const Resources& some, const Topology& /*host*/) const override {
    return fmt::format("{} B", some.memory);
  }
  void prepare(const Binding& binding, const Topology& /*host*/, Draw& draw) const override {
    draw.claim.memory = binding.request().slots;
  }
  void write(const Resources& some, Encoder& out) const override {
    out(if_any("memory"), some.memory);
  }
  void read(ObjectReader& in, Resources& some) const override {
    Decoder{in}(if_any("memory"), some.memory);
  }
};

class QuantityTest : public ServiceFixture {
 protected:
  void SetUp() override {
    held_resources().push_back(&memory_);
    start("SCCCCCCCC");
  }
  void TearDown() override { held_resources().pop_back(); }

  static std::string asking(int bytes, std::string_view more = "") {
    return fmt::format(R"("btype":"host","slots":{}{})", bytes, more);
  }
  int64_t held() const { return service_->ledger().resources_below(kNoGrant).memory; }

  TestMemory memory_;
};

TEST_F(QuantityTest, ThePoolRefusesMoreThanIsLeft) {
  EXPECT_EQ(acquire("a", asking(5)), "0");
  EXPECT_EQ(acquire("b", asking(4)), "Busy");
  EXPECT_TRUE(last_has("1 B is held by job a"));
  EXPECT_EQ(acquire("b", asking(9)), "Never");
  EXPECT_EQ(acquire("b", asking(3)), "1");
  EXPECT_EQ(acquire("c", asking(2, R"(,"wait":true)")), "queued");
  on("Release", "a");
  EXPECT_EQ(pass(), Texts{"0"});
  EXPECT_EQ(held(), 5);
}

TEST_F(QuantityTest, ChildrenDivideTheirParents) {
  acquire("job", asking(5, R"(,"bamount":3)"));
  EXPECT_EQ(acquire("a", asking(6, R"(,"parent":"job")")), "Never");
  EXPECT_EQ(acquire("a", asking(3, R"(,"parent":"job")")), "0");
  EXPECT_EQ(acquire("b", asking(3, R"(,"parent":"job")")), "Busy");
  EXPECT_EQ(acquire("b", asking(2, R"(,"parent":"job")")), "1");
  EXPECT_EQ(held(), 5);
}

TEST_F(QuantityTest, ASuspendedJobLendsItAndNeedsItBack) {
  acquire("a", asking(5));
  on("Suspend", "a");
  EXPECT_EQ(acquire("b", asking(4)), "0");
  EXPECT_EQ(on("Resume", "a"), "Busy");
  on("Release", "b");
  acquire("c", asking(3));
  EXPECT_EQ(on("Resume", "a"), "1");
  EXPECT_EQ(held(), 8);
}

TEST_F(QuantityTest, AReservationKeepsItForItsOwnJobs) {
  call("Reserve", asking(5, R"(,"job":"r","from":"now","until":"+1h","bamount":2)"));
  EXPECT_EQ(acquire("guest", asking(3, R"(,"parent":"r")")), "0");
  EXPECT_EQ(acquire("other", asking(4)), "Busy");
  EXPECT_EQ(acquire("other", asking(3)), "2");
  EXPECT_EQ(acquire("second", asking(3, R"(,"parent":"r")")), "Busy");
  EXPECT_EQ(acquire("second", asking(2, R"(,"parent":"r")")), "1");
}

TEST_F(QuantityTest, ItOutlivesAResizeAndARestart) {
  acquire("a", asking(5));
  EXPECT_EQ(call("Resize", R"("job":"a","bamount":2)"), "0-1");
  restart();
  EXPECT_EQ(held(), 5);
  EXPECT_EQ(acquire("b", asking(4)), "Busy");
}

TEST_F(QuantityTest, TheInvariantsCatchAPlanThatOverdrawsIt) {
  acquire("a", asking(5));
  Ledger ledger = service_->ledger();
  Binding greedy = ledger.at(1);
  greedy.grant = 2;
  greedy.allocation = {{.memory = 4}};
  const Result<> checked =
      check_invariants(ledger, ledger.apply({.put = {greedy}}), site_->topology());
  ASSERT_FALSE(checked);
  EXPECT_TRUE(checked.error().message.ends_with("would have 1 B too much"));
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
