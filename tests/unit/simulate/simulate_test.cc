#include <gtest/gtest.h>

#include <random>

#include "agent/base/text.h"
#include "agent/tools/simulate/replay/cluster.h"
#include "agent/tools/simulate/replay/host_index.h"

namespace bindd {
namespace {

TEST(HostIndex, FindsWhatALinearSearchFinds) {
  std::mt19937 random(1);
  for (const int hosts : {1, 2, 3, 8, 13, 64, 100}) {
    HostIndex index(hosts);
    std::vector<int> room(hosts);
    for (int step = 0; step < 2000; ++step) {
      const size_t changed = random() % hosts;
      room[changed] = static_cast<int>(random() % 10);
      index.set_room(static_cast<int>(changed), room[changed]);

      const auto need = static_cast<int>(1 + random() % 10);
      const auto from = static_cast<int>(random() % (hosts + 1));
      int expected = from;
      while (expected < hosts && room[expected] < need) ++expected;
      ASSERT_EQ(index.first_with_room(need, from), expected < hosts ? expected : -1);
    }
  }
}

int first_fit(const std::vector<Occupancy>& hosts, const Request& request) {
  for (int host = 0; host < std::ssize(hosts); ++host) {
    if (place(hosts[host], request).granted()) return host;
  }
  return -1;
}

// The summaries, and the refusals that they remember, must never skip a host that fits.
TEST(SimulatedCluster, ChoosesTheHostThatAskingEachInTurnWould) {
  const Site site({}, {.host = *parse_topology_string("SXCCCCXCCCCSXCCCCXCCCC")});
  const Occupancy idle = site.with_held({});
  for (const char* binding : {"bstrategy=tight", "bwithin=X", "bstart=X", "bamount=2,bwithin=X"}) {
    PartialRequest text;
    ASSERT_TRUE(text.set("binding", binding));
    std::mt19937 random(2);
    const Meter meter(idle, 5);
    SimulatedCluster cluster(site, meter, 5, /*alike=*/true);
    std::vector<Occupancy> hosts(5, idle);
    std::vector<Piece> running;
    for (int step = 0; step < 1000; ++step) {
      const auto cpus = static_cast<int>(1 + random() % 4);
      const SimulatedDemand demand = *make_demand(idle, text, cpus, CpuUnit::kCore);
      const std::vector<Piece> pieces = cluster.start(demand, fmt::to_string(step));
      ASSERT_EQ(pieces.empty() ? -1 : pieces[0].host, first_fit(hosts, *demand.rest->request))
          << binding;
      if (!pieces.empty()) {
        hosts[pieces[0].host].hold(pieces[0].binding->cpus());
        running.push_back(pieces[0]);
        continue;
      }
      std::swap(running[random() % running.size()], running.back());
      hosts[running.back().host].release(running.back().binding->cpus());
      cluster.finish(running.back());
      running.pop_back();
    }
  }
}

}  // namespace
}  // namespace bindd
