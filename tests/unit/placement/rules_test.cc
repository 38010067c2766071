// Each rule on a host small enough to check by eye, and the largest requests that there can be.
#include <gtest/gtest.h>

#include "agent/placement/explain/explain.h"
#include "tests/unit/placement/support.h"

namespace bindd {
namespace {

struct Case {
  std::string_view host;
  std::string_view request;
  std::string_view expected;
};

void expect_answers(std::initializer_list<Case> cases) {
  for (const auto& [host, request, expected] : cases) {
    EXPECT_EQ(answer(occupancy_of(host), request), expected) << host << ' ' << request;
  }
}

TEST(Place, UnitsAndTheirStandIns) {
  expect_answers({
      {"SCtTCTT", "bunit=T", "1"},
      {"SCtTCTT", "bunit=C", "2-3"},
      {"SXCCEeXCCEE", "bunit=X", "4-5"},
      {"SXCCEeXCCEE", "bunit=EX", "6-7"},
      {"SCCSCC", "bunit=N,slots=2", "0-1;2-3"},
      {"CCC", "bunit=X", "0-2"},
      {"SCTTCTT", "bunit=Y", "0-1"},
      {"SCC", "bunit=E", "never"},
      {"SCCC", "bamount=2,slots=9,btype=host", "0-1"},
      {"Scc", "bamount=0", ""},
      {"SCC", "bamount=2147483647,slots=65536", "never"},
  });
}

TEST(Place, FiltersSortsAndWindows) {
  expect_answers({
      {"NSYCTTYCTT", "bfilter=ScC", "2-3"},
      {"SCTTCTT", "bfilter=first_core", "2-3"},
      {"SCC", "bfilter=SCCC", "never"},
      {"SCC", "bfilter=sCC", "never"},
      {"NSCcNSCC", "bsort=S", "2"},
      {"SCCSCc", "bsort=s", "2"},
      {"SXCCXCCXCC", "bstart=X,slots=3", "0;2;4"},
      {"SCCSCC", "bstop=S,bamount=3", "busy"},
      {"SCC", "bstart=X", "busy"},
      {"SXCCXCC", "bstop=x,slots=2", "busy"},
  });
}

TEST(Place, Strategies) {
  expect_answers({
      {"SXCcccXCCCCXCCcc", "bamount=2", "0,4"},
      {"SXCcccXCCCCXCCcc", "bamount=2,bstrategy=tight", "8-9"},
      {"SXCcccXCCCCXCCcc", "bamount=2,slots=2,bstrategy=tight", "4-5;6-7"},
      {"SXCcccXCCCCXCCCc", "slots=3,bstrategy=tight", "8;9;10"},
      {"SXCCXCCSXCCXCC", "bamount=4,bstrategy=spread", "0,2,4,6"},
      {"SXCCXCCSXCCXCC", "bamount=3,slots=2,bstrategy=spread", "0-2;4-6"},
      {"SXCcXCCSXCCXCC", "bamount=2,bstrategy=spread,bwithin=S", "4,6"},
  });
}

TEST(Place, WithinPreferAndSoft) {
  expect_answers({
      {"SXCcXCC", "bamount=2,bwithin=X", "2-3"},
      {"SXCcXcC", "bamount=2,bwithin=X", "busy"},
      {"SXCCXCC", "bamount=3,bwithin=X", "never"},
      {"SXCcXcC", "bamount=2,bwithin=X,bsoft", "0,3 -bwithin"},
      {"SXCcXcC", "bamount=2,bwithin=X,bstart=X,bsoft", "0,3 -bwithin -window"},
      {"SXCcXcC", "bamount=3,bwithin=X,bsoft", "busy"},
      {"SCCSCC", "bamount=2,bprefer=2-3", "2-3"},
      {"SCCSCc", "bamount=2,bprefer=2-3", "0-1"},
      {"SXcCCXCCC", "bamount=2,bprefer=idle", "3-4"},
      {"SXcCCXCCC", "bamount=4,bprefer=IDLE", "1-4"},
      {"ScCSCC", "bprefer=idle", "2"},
      {"SCC", "bnear=auto", "0"},
      {"SCC", "bnear=gpu:0,bsoft", "never"},
  });
}

TEST(Place, AWithheldCoreDoesNotMakeItsUnitBusy) {
  const Occupancy occupancy = occupancy_of("SXCTTCTTXCTTCTT", {.reserved = cpus("0,4")});
  EXPECT_EQ(answer(occupancy, "bunit=X,slots=2"), "2-3;6-7");
  const CpuSet parent = cpus("6-7");
  EXPECT_EQ(answer(occupancy, "bunit=X", {.pool = &parent}), "6-7");
}

TEST(Place, APoolCountsTowardsNeverButOtherBusyThreadsDoNot) {
  const Occupancy occupancy = occupancy_of("SCCCC");
  const CpuSet half = cpus("0-1");
  EXPECT_EQ(answer(occupancy, "bamount=3", {.pool = &half}), "never");
  EXPECT_EQ(answer(occupancy, "bamount=3", {.also_busy = &half}), "busy");
}

TEST(Place, SaysWhichStageRefused) {
  using Stage = Decision::Stage;
  const auto stage = [](auto word) {
    return place(occupancy_of("SXCcXcC"), request_of(word)).refused_at;
  };
  EXPECT_EQ(stage("bamount=3"), Stage::kCounters);
  EXPECT_EQ(stage("bamount=2,bfilter=ScCCC"), Stage::kFilter);
  EXPECT_EQ(stage("bstart=X"), Stage::kWindow);
  EXPECT_EQ(stage("bamount=2,bwithin=X"), Stage::kScan);
}

std::string reason(const Occupancy& occupancy, std::string_view word,
                   const std::vector<Holder>& holders = {}) {
  const Request request = request_of(word);
  return refusal_reason(occupancy, request, {}, place(occupancy, request), holders);
}

TEST(Reason, SaysWhatIsMissing) {
  for (const auto& [host, request, expected] : std::initializer_list<Case>{
           {"SCCEE", "bamount=3", "3 power cores needed, 2 found even with nothing held"},
           {"SCC", "bamount=2,bfilter=ScC",
            "2 cores needed, 1 found even with nothing held; -bfilter masks CPU 0"},
           {"SXCCXCC", "bunit=S,bwithin=X",
            "-bunit S contradicts -bwithin X: no socket lies inside one L3 cache"},
           {"SXCcXcC", "bamount=2,bwithin=X",
            "2 free cores needed inside one L3 cache (-bwithin X), and no L3 cache has more than "
            "1; "
            "CPUs 1-2 are held"},
           {"SCC", "bstart=s",
            "1 free core needed in the window of -bstart s, but no unit matches -bstart"},
           {"SXCCXCC", "bstart=X,slots=3",
            "slot 3 of 3: 1 free core needed in the window of -bstart X, and too few in that "
            "window meet the rest of the request"},
           {"SCC", "bfilter=SC",
            "-bfilter 'SC' does not have the letters of this host, 'SCC'; copy those letters, "
            "though a filter may leave out every N, X, Y or T"},
       }) {
    EXPECT_EQ(reason(occupancy_of(host), request), expected);
  }
}

TEST(Reason, NamesHoldersSafely) {
  EXPECT_EQ(reason(occupancy_of("SXCCXCc"), "bunit=X,bamount=2", {{"job \x1b[2J", cpus("3")}}),
            "2 free L3 caches needed, 1 found; job \\x1b[2J holds CPU 3");
}

TEST(Reason, NamesWithheldCpus) {
  const Occupancy occupancy = occupancy_of(
      "SCTTCTTCTTCTT", {.offline = cpus("2-3"), .isolated = cpus("4-5"), .reserved = cpus("0")});
  EXPECT_EQ(reason(occupancy, "bamount=2"),
            "2 cores needed, 1 found even with nothing held; CPUs 2-3 are offline; "
            "CPUs 4-5 are isolated; CPUs 0-1 are reserved by the site");
}

TEST(Explain, ShowsEachStage) {
  std::string text;
  for (const auto& [stage, detail, left, order] :
       explain(occupancy_of("SCcSCC"), request_of("bfilter=scCSCC,bsort=S,bstop=s"), {})) {
    text += fmt::format("{}: {}\n", stage, detail);
  }
  EXPECT_EQ(
      text,
      "host: SCcSCC\ncounters: 1 core needed, 3 free\nfilter: sccSCC\nsort: SCCscc\n"
      "window: -bstop s: SCC, with 2 free cores\n"
      "strategy: pack takes the first free units, in the map's order. The grant lies in 1 socket\n"
      "grant: SCCScC, CPU 2\n");
}

// Work that grew with slots times threads would make these run for hours.
TEST(Largest, EveryStrategyFillsTheLargestHostSlotBySlot) {
  const Occupancy occupancy = occupancy_of(repeat("S" + repeat("X" + repeat("C", 8), 4096), 2));
  for (const char* word : {"", "bstart=C,bstop=e", "bstrategy=spread", "bstrategy=tight"}) {
    const Decision decision = place(occupancy, request_of(fmt::format("slots=65536,{}", word)));
    EXPECT_EQ(decision.slots.size(), 65536U) << word;
    EXPECT_EQ(decision.cpus, occupancy.topology().cpus()) << word;
  }
}

TEST(Largest, TightStaysTightWhereItsWorkIsBounded) {
  const Occupancy occupancy = occupancy_of(repeat("S" + repeat("XCCCcccccXCCCCCCCC", 1024), 2));
  const Decision one = place(occupancy, request_of("bamount=8002,bstrategy=tight"));
  EXPECT_EQ(one.cpus.size(), 8002);
  EXPECT_LT(one.cpus.last(), 16384);
  EXPECT_EQ(one.cpus & cpus("0-7"), cpus("0-1")) << "all but two cores are in whole L3 caches";

  const Decision many = place(occupancy, request_of("bamount=4,slots=256,bstrategy=tight"));
  ASSERT_EQ(many.slots.size(), 256U);
  for (const CpuSet& slot : many.slots) EXPECT_EQ(slot.first() / 8, slot.last() / 8);
}

}  // namespace
}  // namespace bindd
