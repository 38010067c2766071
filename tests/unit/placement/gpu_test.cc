// GPUs, -bamount all, -cores and network adapters.
#include <gtest/gtest.h>

#include <random>

#include "agent/placement/devices/layout.h"
#include "agent/placement/explain/explain.h"
#include "tests/unit/placement/layout_rules.h"

namespace bindd {
namespace {

struct Card {
  std::string near;
  std::vector<uint64_t> bridges;
};

Host host_with(std::string_view string, const std::vector<Card>& cards,
               std::vector<Device> adapters = {}) {
  Host host = must(parse_topology_string(string));
  Topology::Blueprint blueprint = host.topology->blueprint();
  blueprint.devices = std::move(adapters);
  for (int number = 0; const Card& card : cards) {
    blueprint.devices.push_back({.kind = "gpu",
                                 .pci = fmt::format("0000:{:02x}:00.0", number),
                                 .names = {fmt::format("gpu:{}", number)},
                                 .cpus = cpus(card.near),
                                 .bridges = card.bridges,
                                 .gpu = number});
    ++number;
  }
  return {std::make_shared<const Topology>(std::move(blueprint)), host.held};
}

// Two sockets of four GPUs, in pairs on PCI switches.
Host eight_gpus(std::string_view string = "NSCCCCCCCCNSCCCCCCCC") {
  std::vector<Card> cards;
  cards.reserve(8);
  for (uint64_t gpu = 0; gpu < 8; ++gpu) cards.push_back({gpu < 4 ? "0-7" : "8-15", {gpu / 2 + 1}});
  return host_with(string, cards);
}

// The answer, and then each slot's GPUs: "0;1 on 0;1".
std::string with_gpus(const Occupancy& occupancy, std::string_view word, std::string_view held = "",
                      Scope scope = {}) {
  const GpuSet gpus = cpus(held);
  scope.gpus_held = &gpus;
  const Decision decision = place(occupancy, request_of(word), scope);
  if (decision.gpus.empty()) return summary(decision);
  return fmt::format("{} on {}", summary(decision), fmt::join(decision.gpus, ";"));
}

TEST(Gpus, TheClosestAreTakenAndWholeGroupsStayFree) {
  const Occupancy host = occupancy_of(eight_gpus());
  EXPECT_EQ(with_gpus(host, "bgpus=2,cores=3"), "0-2 on 0-1");
  EXPECT_EQ(with_gpus(host, "bgpus=2", "0"), "0 on 2-3");
  EXPECT_EQ(with_gpus(host, "bgpus=1", "6"), "8 on 7");
  EXPECT_EQ(with_gpus(host, "bgpus=1,slots=4", "0"), "8;9;10;11 on 4;5;6;7");
  EXPECT_EQ(with_gpus(host, "bgpus=2,slots=4,btype=host"), "0 on 0-1");
  EXPECT_EQ(with_gpus(host, "bgpus=1,bnear=gpu:5"), "8 on 4");
}

TEST(Gpus, OnlyThoseWhoseCpusHaveRoomAreTaken) {
  const Occupancy host = occupancy_of(eight_gpus("NSccccccCCNSCCCCCCCC"));
  EXPECT_EQ(with_gpus(host, "bgpus=1,cores=3"), "8-10 on 4");
  EXPECT_EQ(with_gpus(host, "bgpus=2,cores=10"), "6-15 on 0,4");
  EXPECT_EQ(with_gpus(host, "bgpus=1,cores=3", "4-7"), "busy");
  EXPECT_EQ(with_gpus(host, "bgpus=1,cores=3,bsoft", "4-7"), "6-8 -bnear on 0");
  EXPECT_EQ(with_gpus(host, "bgpus=1,cores=9"), "never");
}

TEST(Gpus, TooFewFreeIsBusyAndTooFewAtAllIsNever) {
  const Occupancy host = occupancy_of(eight_gpus());
  EXPECT_EQ(with_gpus(host, "bgpus=2,bsoft", "0-6"), "busy");
  EXPECT_EQ(with_gpus(host, "bgpus=all", "0-7"), "busy");
  EXPECT_EQ(with_gpus(host, "bgpus=3,slots=3"), "never");
  const GpuSet parents = cpus("5-6");
  EXPECT_EQ(with_gpus(host, "bgpus=3", "", {.gpu_pool = &parents}), "never");
  EXPECT_EQ(with_gpus(host, "bgpus=1", "5", {.gpu_pool = &parents}), "8 on 6");
  EXPECT_EQ(with_gpus(occupancy_of("SCC"), "bgpus=1"), "never");
  EXPECT_EQ(with_gpus(occupancy_of("SCC"), "bgpus=all"), "0");

  const GpuSet held = cpus("0-6");
  const Scope scope{.gpus_held = &held};
  const Request request = request_of("bgpus=2");
  const std::vector<Holder> holders = {{"job 7", {}, held}};
  EXPECT_EQ(refusal_reason(host, request, scope, place(host, request, scope), holders),
            "2 free GPUs needed, 1 found; job 7 holds gpu:0-6");
}

TEST(Gpus, AllAreDealtToTheSlots) {
  const Occupancy host = occupancy_of(eight_gpus());
  EXPECT_EQ(with_gpus(host, "bgpus=all,cores=all,slots=4"),
            "0-3;4-7;8-11;12-15 on 0-1;2-3;4-5;6-7");
  EXPECT_EQ(with_gpus(host, "bgpus=all,cores=all,slots=3", "1-7"), "0-2;3-4;5-7 on 0;0;0");
  const Occupancy crossed = occupancy_of(host_with("SCCSCC", {{"2-3"}, {"0-1"}, {"2-3"}, {"0-1"}}));
  EXPECT_EQ(with_gpus(crossed, "bgpus=all,cores=all,slots=2"), "2-3;0-1 on 0,2;1,3");
  EXPECT_EQ(with_gpus(crossed, "bgpus=all,cores=all,slots=4"), "2;0;3;1 on 0;1;2;3");
}

TEST(Gpus, TheSiteKeepsCoresNearFreeOnes) {
  const Occupancy host =
      occupancy_of(host_with("SCCCCSCCCC", {{"0-3"}, {"4-7"}}), {.cores_per_gpu = 3});
  EXPECT_EQ(with_gpus(host, "cores=all"), "0,4");
  EXPECT_EQ(with_gpus(host, "cores=all", "1"), "0,4-7");
  EXPECT_EQ(with_gpus(host, "cores=3"), "never");
  EXPECT_EQ(with_gpus(host, "cores=4,bgpus=1"), "0-3 on 0");
  EXPECT_EQ(with_gpus(host, "cores=8", "", {.has_gpus = true}), "0-7");
}

TEST(Gpus, EachSlotWaitsForItsOwnIfThePoolHasEnough) {
  const Occupancy host = occupancy_of(eight_gpus());
  EXPECT_EQ(with_gpus(host, "bgpus=auto,slots=2", "0-3"), "8;9 on 4-5;6-7");
  EXPECT_EQ(with_gpus(host, "bgpus=each,slots=2", "0-3"), "8;9 on 4;5");
  for (const char* word : {"bgpus=auto,slots=4,bsoft", "bgpus=each,slots=4,bsoft"})
    EXPECT_EQ(with_gpus(host, word, "0-5"), "busy");
  const GpuSet two = cpus("3-4");
  EXPECT_EQ(with_gpus(host, "bgpus=each,slots=4", "", {.gpu_pool = &two}), "0;1;8;9 on 3;3;4;4");
  EXPECT_EQ(with_gpus(occupancy_of("SCC"), "bgpus=each,slots=2"), "0;1");
}

TEST(Shares, EachGpuHasAnEvenPartOfTheCoresBesideIt) {
  const Occupancy idle = occupancy_of(eight_gpus());
  EXPECT_EQ(with_gpus(idle, "cores=share,bgpus=1"), "0-1 on 0");
  EXPECT_EQ(with_gpus(idle, "cores=share,bgpus=all", "0-1"), "0-3,8-15 on 2-7");
  EXPECT_EQ(with_gpus(idle, "cores=share,bgpus=each,slots=3"), "0-1;2-3;4-5 on 0;1;2");
  EXPECT_EQ(with_gpus(idle, "cores=share"), "0-15");
  const Occupancy crowded = occupancy_of(eight_gpus("NScccccccCNSCCCCCCCC"));
  EXPECT_EQ(with_gpus(crowded, "cores=share,bgpus=1"), "8-9 on 4");
  EXPECT_EQ(with_gpus(crowded, "cores=share,bgpus=2", "4-7"), "7 on 0-1");
  const Occupancy full = occupancy_of(eight_gpus("NSccccccccNSCCCCCCCC"));
  EXPECT_EQ(with_gpus(full, "cores=share,bgpus=2", "4-7"), "busy");
  EXPECT_EQ(with_gpus(full, "cores=share,bgpus=2,bsoft", "4-7"), "8-11 -bnear on 0-1");
}

TEST(Shares, AFractionIsOfThePoolWithNothingHeld) {
  EXPECT_EQ(answer(occupancy_of("SccCCSCCCC"), "cores=1/2"), "2-5");
  EXPECT_EQ(answer(occupancy_of("SccccScCCC"), "cores=1/2"), "5-7");
  EXPECT_EQ(answer(occupancy_of("SCC"), "cores=1/8"), "0");
  EXPECT_EQ(with_gpus(occupancy_of(eight_gpus()), "cores=1/8,bgpus=4"), "0-1 on 0-3");
  for (const char* word : {"cores=share,bgpus=each", "cores=1/4,bgpus=auto"})
    EXPECT_EQ(request_of(binding_word(request_of(word))), request_of(word));
  EXPECT_FALSE(PartialRequest().set("cores", "1/0"));
}

TEST(AllUnits, GoDownTheTree) {
  for (const auto& [host, word, expected] : std::vector<std::array<std::string_view, 3>>{
           {"SCCCCSCCCC", "bamount=all", "0-7"},
           {"SCCCCSCCCC", "bamount=all,slots=3", "0-1;2-3;4-7"},
           {"SXcCCCXCCCC", "bamount=all,slots=2", "1-3;4-7"},
           {"SXCCCXCCCXCCC", "bamount=all,slots=2", "0-4;5-8"},
           {"ScccCSCCCCC", "bamount=all,slots=2", "3-5;6-8"},
           {"SXCCXCCSXCCXCC", "bamount=all,bunit=X,slots=2", "0-3;4-7"},
           {"SCTTCTTCTT", "bamount=all,bunit=T,slots=3", "0-1;2-3;4-5"},
           {"SXCCXCCC", "bamount=all,bwithin=X", "2-4"},
           {"SCCccSCCCC", "bamount=all,bstart=S,slots=2", "4-5;6-7"},
           {"SCCEE", "bamount=all", "0-1"},
           {"SCCEE", "cores=all", "0-3"},
           {"SCc", "bamount=all,slots=2", "busy"},
           {"SCC", "bamount=all,slots=3", "never"}}) {
    EXPECT_EQ(answer(occupancy_of(host), word), expected) << host << ' ' << word;
  }
}

TEST(Cores, PowerCoresComeFirst) {
  EXPECT_EQ(answer(occupancy_of("SEEECC"), "cores=2"), "3-4");
  EXPECT_EQ(answer(occupancy_of("SEEECC"), "cores=3"), "0,3-4");
  EXPECT_EQ(answer(occupancy_of("SEEEcc"), "cores=3"), "0-2");
  EXPECT_EQ(answer(occupancy_of("SEEEcc"), "cores=4"), "busy");
  EXPECT_EQ(answer(occupancy_of("SEEEcc"), "cores=6"), "never");
}

TEST(Cores, StandForAUnitAndAnAmount) {
  const auto merged = [](std::string_view own, std::string_view defaults) {
    std::array<PartialRequest, 2> requests;
    must(requests[0].set("binding", own));
    must(requests[1].set("binding", defaults));
    requests[0].fill_gaps_from(requests[1]);
    return requests[0].to_string();
  };
  EXPECT_EQ(merged("cores=4", "bunit=X,bamount=2,bsoft"), "bsoft=true,cores=4");
  EXPECT_EQ(merged("bunit=X", "cores=all"), "bamount=all,bunit=X");
  EXPECT_EQ(merged("bamount=2", "cores=all"), "bamount=2");
  EXPECT_FALSE(PartialRequest().set("binding", "cores=2,bunit=X"));
  EXPECT_FALSE(PartialRequest().set("binding", "bamount=2,cores=2"));
  const Request request = request_of("cores=ALL,bgpus=2");
  EXPECT_EQ(request_of(binding_word(request)), request);
}

TEST(Adapters, TheFastestComeFirstAndSlotsTakeTurns) {
  const auto adapter = [](const char* name, const char* near, bool is_fabric, float speed,
                          uint64_t bridge) {
    return Device{.kind = "nic",
                  .names = {name},
                  .cpus = cpus(near),
                  .bridges = {bridge},
                  .network = is_fabric ? Network::kFabric : Network::kEthernet,
                  .link_speed = speed};
  };
  const Host host =
      host_with("NSXCCXCCNSCCCC", {{"4-7", {5}}},
                {adapter("eth0", "0-3", false, 16, 1), adapter("hsn0", "2-3", true, 16, 2),
                 adapter("old", "4-7", true, 4, 5), adapter("mlx5_0", "4-7", true, 16, 4),
                 adapter("mlx5_1", "4-7", true, 16, 5)});
  const auto dealt = [&](const std::vector<SlotPlace>& slots) {
    std::string text;
    const std::vector<std::string> names = {"eth0", "hsn0", "old", "mlx5_0", "mlx5_1"};
    for (const Devices& adapters :
         deal_adapters(*host.topology, find_devices(*host.topology, names), slots)) {
      for (const Device* device : adapters) text += device->names[0] + ' ';
      text.back() = ';';
    }
    return text;
  };
  EXPECT_EQ(dealt({{cpus("0")}, {cpus("4")}}), "hsn0;mlx5_0 mlx5_1;");
  EXPECT_EQ(dealt({{cpus("4")}, {cpus("5")}, {cpus("6")}}), "mlx5_0;mlx5_1;mlx5_0;");
  EXPECT_EQ(dealt({{cpus("4"), cpus("0")}}), "mlx5_1;");
}

// A ragged host, some of whose cores are held, with GPUs below its sockets or below its caches.
Host random_gpu_host(std::mt19937& random) {
  std::string string;
  std::vector<Card> cards;
  const bool below_caches = random() % 2 == 0;
  int cpu = 0;
  const auto add_gpus = [&](int first) {
    for (auto count = random() % 3; count > 0; --count) {
      cards.push_back({fmt::format("{}-{}", first, cpu - 1), {first * 2 + 1 + random() % 2}});
    }
  };
  for (auto sockets = 1 + random() % 3; sockets > 0; --sockets) {
    string += "NS";
    const int socket = cpu;
    for (auto caches = 1 + random() % 3; caches > 0; --caches) {
      string += 'X';
      const int cache = cpu;
      for (auto cores = 1 + random() % 5; cores > 0; --cores, ++cpu)
        string += random() % 5 == 0 ? 'c' : 'C';
      if (below_caches) add_gpus(cache);
    }
    if (!below_caches) add_gpus(socket);
  }
  std::shuffle(cards.begin(), cards.end(), random);
  return host_with(string, cards);
}

// How many slots of one GPU fit, where any two GPUs have the same CPUs or none in common.
int room_for_single_gpus(const Occupancy& occupancy, const GpuSet& gpus, int cores) {
  CpuSet free = occupancy.free();
  int slots = 0;
  for (const int gpu : gpus) {
    const CpuSet near = occupancy.topology().gpu(gpu).cpus & free;
    if (near.size() < cores) continue;
    for (int left = cores; const int cpu : near) {
      if (left-- > 0) free.erase(cpu);
    }
    ++slots;
  }
  return slots;
}

TEST(Gpus, RandomRequestsObeyTheRules) {
  int granted = 0;
  for (unsigned seed = 0; seed < 3000 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    const Occupancy occupancy = occupancy_of(random_gpu_host(random));
    const Topology& topology = occupancy.topology();
    GpuSet held;
    for (const int gpu : topology.gpus()) {
      if (random() % 4 == 0) held.insert(gpu);
    }
    const auto count = [&](unsigned least) {
      return random() % 3 == 0 ? "all" : fmt::to_string(least + random() % 3);
    };
    std::string word = fmt::format("slots={},bstrategy=", 1 + random() % 6);
    word += names_of(Strategy{}).at(random() % 3);
    word += ",cores=" + count(1);
    word += ",bgpus=" + count(0);
    if (random() % 3 == 0) word += ",bsoft";
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, word));

    const Request request = request_of(word);
    const Scope scope{.gpus_held = &held};
    const Decision decision = place(occupancy, request, scope);
    const GpuSet free = topology.gpus() - held;
    if (request.soft && topology.gpu_count() > 0) {
      const int gpus = request.gpus == kAll ? 1 : request.gpus * request.slots;
      EXPECT_EQ(decision.granted(),
                free.size() >= gpus && occupancy.free().size() >= units_needed(request));
    } else if (request.gpus == 1) {
      EXPECT_EQ(
          decision.granted(),
          room_for_single_gpus(occupancy, free, std::max(request.amount, 1)) >= request.slots);
    }
    if (decision.granted()) {
      ++granted;
      expect_sound_layout(occupancy, free, request, decision);
      continue;
    }
    Occupancy idle = occupancy;
    idle.release_all();
    EXPECT_EQ(decision.outcome == Decision::Outcome::kBusy, place(idle, request).granted());
    EXPECT_NE(refusal_reason(occupancy, request, scope, decision, {}), "");
  }
  EXPECT_GT(granted, 1000);
}

TEST(Shares, JobsOfOneGpuFillAnyHost) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    Occupancy occupancy = occupancy_of(random_gpu_host(random));
    occupancy.release_all();
    const int room = room_for_single_gpus(occupancy, occupancy.topology().gpus(), 1);
    GpuSet held;
    for (int job = 0; job < room; ++job) {
      const Decision one =
          place(occupancy, request_of("cores=share,bgpus=1"), {.gpus_held = &held});
      ASSERT_TRUE(one.granted()) << "seed " << seed;
      EXPECT_TRUE(cpus_near(occupancy.topology(), one.gpus[0]).contains(one.cpus));
      occupancy.hold(one.cpus);
      held |= one.gpus[0];
    }
  }
}

TEST(Gpus, RanksFitAHostWhoseGpusAreNearFewOfItsCores) {
  expect_sound_ranks(occupancy_of(eight_gpus()));
  expect_sound_ranks(occupancy_of(host_with("SNCCCNCCCSNCCCNCCC", {{"3-5"}, {"9-11"}})));
}

}  // namespace
}  // namespace bindd
