// What must hold of any grant with GPUs or with -bamount all, checked without placement's code.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "tests/unit/placement/support.h"

namespace bindd {

inline int cores_in(const Topology& topology, const CpuSet& cpus) {
  return static_cast<int>(std::ranges::count_if(topology.nodes(), [&](const Topology::Node& node) {
    return level_of(node.letter) == kCore && topology.cpus_of(node).intersects(cpus);
  }));
}

inline CpuSet cpus_near(const Topology& topology, const GpuSet& gpus) {
  CpuSet near;
  for (const int gpu : gpus) near |= topology.gpu(gpu).cpus;
  return near;
}

// For a request in cores, on a host whose free CPUs are whole cores.
inline void expect_sound_layout(const Occupancy& occupancy, const GpuSet& free_gpus,
                                const Request& request, const Decision& decision) {
  const Topology& topology = occupancy.topology();
  const int slots = set_count(request);
  ASSERT_EQ(std::ssize(decision.slots), slots);
  CpuSet cpus;
  for (const CpuSet& slot : decision.slots) {
    EXPECT_FALSE(slot.empty() || slot.intersects(cpus));
    EXPECT_TRUE(request.amount == kAll || cores_in(topology, slot) == request.amount);
    cpus |= slot;
  }
  EXPECT_TRUE(occupancy.free().contains(cpus));
  if (request.gpus == 0 || topology.gpu_count() == 0) {
    EXPECT_TRUE(decision.gpus.empty());
    EXPECT_TRUE(request.amount != kAll || cpus == occupancy.free());
    return;
  }

  ASSERT_EQ(std::ssize(decision.gpus), slots);
  GpuSet gpus;
  for (int slot = 0; slot < slots; ++slot) {
    const GpuSet& own = decision.gpus[slot];
    const auto sharers = std::ranges::count(decision.gpus, own);
    if (request.gpus == kAll) {
      const double fair = static_cast<double>(free_gpus.size()) / slots;
      EXPECT_LT(std::abs(fair >= 1 ? own.size() - fair : static_cast<double>(sharers) - 1 / fair),
                1);
      EXPECT_FALSE(own.empty() || (fair >= 1 && own.intersects(gpus)));
      EXPECT_TRUE(fair != 1 || own.first() > gpus.last());
    } else {
      EXPECT_EQ(own.size(), request.gpus);
      EXPECT_FALSE(own.intersects(gpus));
    }
    gpus |= own;
    EXPECT_TRUE(!decision.relaxed.empty() ||
                cpus_near(topology, own).contains(decision.slots[slot]));
    for (int other = 0; other < slot; ++other) {
      if (decision.gpus[other] != own) continue;
      EXPECT_LE(std::abs(cores_in(topology, decision.slots[slot]) -
                         cores_in(topology, decision.slots[other])),
                1);
    }
  }
  EXPECT_TRUE(request.gpus == kAll ? gpus == free_gpus : free_gpus.contains(gpus));
  EXPECT_TRUE(request.amount != kAll ||
              cpus.contains(cpus_near(topology, gpus) & occupancy.free()));
}

// What `bindctl rank` asks of an idle host, for the usual numbers of ranks.
inline void expect_sound_ranks(const Occupancy& occupancy) {
  const Topology& topology = occupancy.topology();
  const int gpus = topology.gpu_count();
  const int cores = cores_in(topology, topology.cpus());
  const int local =
      cores_in(topology, gpus == 0 ? topology.cpus() : cpus_near(topology, topology.gpus()));
  for (const int ranks : {1, 3, gpus / 2, gpus, 2 * gpus, cores - 1, cores}) {
    if (ranks < 1 || ranks > cores) continue;
    SCOPED_TRACE(fmt::format("{} ranks", ranks));
    const Request request = request_of(fmt::format("cores=all,bgpus=all,bsoft,slots={}", ranks));
    const Decision decision = place(occupancy, request);
    ASSERT_TRUE(decision.granted());
    expect_sound_layout(occupancy, topology.gpus(), request, decision);
    EXPECT_TRUE(ranks > std::min(2 * gpus, local) || decision.relaxed.empty());
  }
}

}  // namespace bindd
