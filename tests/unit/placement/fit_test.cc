#include "agent/placement/fit.h"

#include <gtest/gtest.h>

#include <random>

#include "tests/unit/placement/support.h"

namespace bindd {
namespace {

constexpr std::array kHostsToFit = {"SXCCCCXCCCCXCCCCSXCCCCXCCCCXCCCC",
                                    "SXCTTCTTXCTTCTTCTTSXCTTCTT", "SNXCCXCCNXCCXCC",
                                    "SXYCTTYCTTYEEEEXYEE", "CCCC"};

Occupancy randomly_held(const char* host, std::mt19937& random) {
  Occupancy occupancy = occupancy_of(host);
  const auto odds = 2 + random() % 8;
  for (const int cpu : occupancy.topology().cpus()) {
    if (random() % odds == 0) occupancy.hold(CpuSet::range(cpu, cpu));
  }
  return occupancy;
}

bool meets(const Occupancy& occupancy, const Need& need) {
  return std::ranges::all_of(need.terms, [&](const Need::Term& term) {
    return count_available(occupancy, term.measure) >= term.least;
  });
}

int domains_touched(const Topology& topology, const CpuSet& cpus, char letter) {
  return static_cast<int>(std::ranges::count_if(topology.nodes(), [&](const Topology::Node& node) {
    return node.letter == letter && topology.cpus_of(node).intersects(cpus);
  }));
}

TEST(Fit, UnsplitSizesHaveGaps) {
  EXPECT_EQ(unsplit_sizes(occupancy_of("SXCCCCCcccXCCCCcccc")).to_string(), "1-5,9");
  EXPECT_EQ(unsplit_sizes(occupancy_of("SXCCXccSXCCXcc")).to_string(), "1-2");
  EXPECT_EQ(unsplit_sizes(occupancy_of("SXCCXCCSXCCXcc")).to_string(), "1-6");
  EXPECT_EQ(unsplit_sizes(occupancy_of("sxcc")).to_string(), "");
}

TEST(Fit, ReservedCoresMakeAUnitSmaller) {
  const Occupancy host = occupancy_of("SXCTTCTTCTTXCTTCTTCTT", {.reserved = cpus("0,6")});
  EXPECT_EQ(largest_unit(host, {'X'}).cores, 2);
  EXPECT_EQ(largest_unit(host, {'X'}).threads, 4);
  EXPECT_EQ(unsplit_sizes(host).to_string(), "1-4");
}

TEST(Fit, ASizeIsUnsplitJustWhenTightDoesNotSplitIt) {
  std::mt19937 random(1);
  const Occupancy idle = occupancy_of(kHostsToFit[0]);
  for (int round = 0; round < 60; ++round) {
    const Occupancy host = randomly_held(kHostsToFit[0], random);
    const CpuSet sizes = unsplit_sizes(host);
    for (int size = 1; size <= 24; ++size) {
      const Request request = request_of(fmt::format("bstrategy=tight,bamount={}", size));
      const auto spread = [&](const Occupancy& on) {
        const CpuSet granted = place(on, request).cpus;
        return std::pair(domains_touched(on.topology(), granted, 'S'),
                         domains_touched(on.topology(), granted, 'X'));
      };
      ASSERT_EQ(sizes.contains(size), spread(host) == spread(idle))
          << host.topology().to_string(host.held()) << " " << size;
    }
  }
}

TEST(Fit, AHostThatLacksANeedRefusesAndOneThatMeetsASimpleNeedGrants) {
  constexpr std::array kExact = {"bunit=X",
                                 "bunit=S",
                                 "bunit=N,slots=2",
                                 "bunit=E,bamount=3",
                                 "bunit=EY",
                                 "bamount=3,bwithin=X",
                                 "bunit=T,bamount=5,bwithin=S",
                                 "bunit=X,bamount=2,bwithin=N",
                                 "bamount=3,slots=2,btype=host,bwithin=S",
                                 "bamount=5,bwithin=X,bsoft=true"};
  constexpr std::array kOnlyNecessary = {"bamount=2,slots=3,bwithin=X", "slots=2,bstart=X",
                                         "slots=3,bstart=X,bstrategy=tight", "bstart=S,bstop=s"};
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    const Occupancy host = randomly_held(kHostsToFit.at(round % kHostsToFit.size()), random);
    SCOPED_TRACE(host.topology().to_string(host.held()));
    for (const char* word : kExact) {
      const Request request = request_of(word);
      ASSERT_EQ(meets(host, need_of(request)), place(host, request).granted()) << word;
    }
    for (const char* word : kOnlyNecessary) {
      const Request request = request_of(word);
      ASSERT_TRUE(meets(host, need_of(request)) || !place(host, request).granted()) << word;
    }
  }
}

TEST(Fit, OnlyACountOfPowerCoresOrThreadsHasNoShape) {
  for (const char* word : {"bamount=4", "bunit=T,bstrategy=spread", "bwithin=X,bsoft=true"}) {
    EXPECT_FALSE(need_of(request_of(word)).has_shape) << word;
  }
  for (const char* word : {"bunit=X", "bunit=E", "bwithin=X", "bstart=S"}) {
    EXPECT_TRUE(need_of(request_of(word)).has_shape) << word;
  }
}

}  // namespace
}  // namespace bindd
