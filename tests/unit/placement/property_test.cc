// Seeded random hosts and requests, against the reference placer and the invariants.
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "agent/placement/explain/explain.h"
#include "tests/unit/placement/reference.h"
#include "tests/unit/placement/support.h"

namespace bindd {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int between(int least, int most) {
    return least + static_cast<int>(random_() % (most - least + 1));
  }
  bool chance(int percent) { return between(1, 100) <= percent; }
  char one_of(std::string_view letters) { return letters[random_() % letters.size()]; }

  CpuSet some_of(const CpuSet& all, int percent) {
    CpuSet some;
    for (const int cpu : all) {
      if (chance(percent)) some.insert(cpu);
    }
    return some;
  }

  // Ragged, in any nesting, with scattered CPU numbers, some units missing, and three devices.
  std::shared_ptr<const Topology> host(int most_threads) {
    std::string text;
    do {
      std::string nesting = "NSXY";
      std::shuffle(nesting.begin(), nesting.end(), random_);
      nesting.resize(between(0, 4));
      text = subtrees(nesting, chance(30) ? "CCE" : "C", between(1, 3));
    } while (must(parse_topology_string(text)).topology->thread_count() > most_threads);

    Topology::Blueprint blueprint = must(parse_topology_string(text)).topology->blueprint();
    if (chance(25)) {
      std::erase_if(blueprint.units, [&](const Topology::Node& unit) {
        return level_of(unit.letter) != kCore && chance(25);
      });
    }
    if (chance(50)) std::shuffle(blueprint.cpu_order.begin(), blueprint.cpu_order.end(), random_);
    const Topology bare(blueprint);
    for (const char* name : {"a", "b", "c"}) {
      const auto& node = bare.nodes()[between(0, static_cast<int>(bare.nodes().size()) - 1)];
      const int above = chance(70) ? node.parent : -1;
      blueprint.devices.push_back(
          {"nic", "", {name}, above < 0 ? bare.cpus() : bare.cpus_of(bare.nodes()[above])});
    }
    return std::make_shared<const Topology>(blueprint);
  }

  std::string filter(const Topology& topology) {
    if (chance(20)) return "first_core";
    std::string text = topology.to_string();
    for (const char letter : {'N', 'X', 'Y', 'T'}) {
      if (chance(30)) std::erase(text, letter);
    }
    for (char& letter : text) letter = chance(6) ? lowercase(letter) : letter;
    return text;
  }

  SiteRules site_rules(const Topology& topology) {
    if (chance(70)) return {};
    return {some_of(topology.cpus(), 5), some_of(topology.cpus(), 5), some_of(topology.cpus(), 5),
            chance(30) ? filter(topology) : ""};
  }

  Request request(const Topology& topology, Strategy strategy) {
    const bool hybrid = topology.to_string().find('E') != std::string::npos;
    Request request;
    request.unit = {one_of("TTTCCCCYXSN"),
                    hybrid && chance(30) ? CoreKind::kEfficiency : CoreKind::kPower};
    request.amount = chance(40) ? 1 : between(1, level_of(request.unit.level) > kCore ? 2 : 6);
    request.slots = chance(50) ? 1 : between(2, 5);
    request.per_host = chance(10);
    request.strategy = strategy;
    if (chance(20)) request.filter = filter(topology) + (chance(5) ? "C" : "");
    for (const char letter : std::string_view(chance(40) ? "YNCXES" : "")) {
      if (chance(40)) request.sort += chance(50) ? letter : lowercase(letter);
    }
    const std::string edges = topology.to_string() + to_lower(topology.to_string()) + "Xs";
    const auto edge = [&](char letter) { return level_of(letter) == kThread ? '\0' : letter; };
    if (chance(25)) request.start = edge(one_of(edges));
    if (chance(25)) request.stop = edge(one_of(edges));
    if (chance(25)) request.within = one_of("NSXY");
    if (chance(15)) request.prefer = some_of(topology.cpus(), 70);
    if (chance(10)) request.allowed = some_of(topology.cpus(), 85);
    request.soft = chance(15);
    while (!request.soft && chance(25)) request.near.emplace_back(1, one_of("abc"));
    return request;
  }

 private:
  std::string subtrees(std::string_view nesting, std::string_view kinds, int threads) {
    std::string text;
    for (int count = between(1, nesting.empty() ? 4 : 3); count > 0; --count) {
      if (nesting.empty()) {
        text += one_of(kinds) + std::string(chance(90) ? threads : 1, 'T');
      } else {
        text += nesting[0] + subtrees(nesting.substr(1), kinds, threads);
      }
      if (!nesting.empty() && chance(25)) break;
    }
    return text;
  }

  std::mt19937 random_;
};

void expect_reference_answers(Strategy strategy, int most_threads, int hosts) {
  constexpr int kRequestsPerHost = 10;
  int grants = 0;
  for (int seed = 0; seed < hosts; ++seed) {
    Dice dice(seed);
    const auto topology = dice.host(most_threads);
    Occupancy occupancy(topology, dice.site_rules(*topology));
    for (int i = 0; i < kRequestsPerHost; ++i) {
      const CpuSet held = dice.some_of(topology->cpus(), dice.between(0, 3) * 10);
      const CpuSet also_busy = dice.some_of(held, 20);
      occupancy.release_all();
      occupancy.hold(held - also_busy);
      reference::Situation situation{*topology, held, occupancy.withheld(),
                                     occupancy.rules().filter};
      if (dice.chance(15)) situation.pool = dice.some_of(topology->cpus(), 85);
      const Scope scope{situation.pool ? &*situation.pool : nullptr, &also_busy};
      const Request request = dice.request(*topology, strategy);

      const Decision decision = place(occupancy, request, scope);
      const Decision expected = reference::place(situation, request);
      ASSERT_EQ(summary(decision), summary(expected))
          << "seed " << seed << ": " << topology->to_string(held) << " -slots " << request.slots
          << " -binding " << binding_word(request);
      ASSERT_EQ(decision.cpus, expected.cpus);
      ASSERT_EQ(refusal_reason(occupancy, request, scope, decision, {}).empty(),
                decision.granted());
      grants += decision.granted() ? 1 : 0;
    }
  }
  EXPECT_GT(grants, hosts * kRequestsPerHost / 5) << "the cases are mostly refusals";
}

TEST(Property, PackEqualsTheReference) { expect_reference_answers(Strategy::kPack, 80, 300); }
TEST(Property, SpreadEqualsTheReference) { expect_reference_answers(Strategy::kSpread, 80, 300); }
TEST(Property, TightEqualsAnExhaustiveSearch) {
  expect_reference_answers(Strategy::kTight, 15, 600);
}

void expect_true_counters(const Occupancy& occupancy) {
  for (const Unit unit : all_units()) {
    Request request{.unit = unit, .amount = occupancy.available(unit)};
    const reference::Situation situation{occupancy.topology(), occupancy.held(),
                                         occupancy.withheld(), occupancy.rules().filter};
    EXPECT_TRUE(reference::place(situation, request).granted()) << to_string(unit);
    ++request.amount;
    EXPECT_FALSE(reference::place(situation, request).granted()) << to_string(unit);
  }
}

TEST(Property, NoCpuHasTwoOwnersAndReleasingAllRestoresTheEmptyMap) {
  for (int seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const auto topology = dice.host(100);
    const Occupancy empty(topology, dice.site_rules(*topology));
    Occupancy occupancy = empty;
    std::vector<CpuSet> jobs;
    for (int step = 0; step < 80; ++step) {
      const auto strategy = static_cast<Strategy>(dice.between(0, 2));
      for (const CpuSet& slot : place(occupancy, dice.request(*topology, strategy)).slots) {
        ASSERT_TRUE(occupancy.free().contains(slot));
        occupancy.hold(slot);
        jobs.push_back(slot);
      }
      if (jobs.empty() || dice.chance(50)) continue;
      std::swap(jobs[dice.between(0, static_cast<int>(jobs.size()) - 1)], jobs.back());
      occupancy.release(jobs.back());
      jobs.pop_back();
    }
    expect_true_counters(occupancy);
    for (const CpuSet& job : jobs) occupancy.release(job);
    EXPECT_EQ(occupancy.free(), empty.free());
    for (const Unit unit : all_units()) EXPECT_EQ(occupancy.available(unit), empty.available(unit));
  }
}

}  // namespace
}  // namespace bindd
