#include "agent/model/topology.h"

#include <gtest/gtest.h>

#include "agent/base/text.h"

namespace bindd {
namespace {

CpuSet cpus(std::string_view list) { return *CpuSet::parse(list); }

// A host whose threads have these CPU numbers, left to right.
Topology numbered(std::string_view text, std::vector<int> order) {
  Topology::Blueprint blueprint = parse_topology_string(text)->topology->blueprint();
  blueprint.cpu_order = std::move(order);
  return Topology(std::move(blueprint));
}

std::string describe(const Topology& topology) {
  std::string text = topology.to_string();
  for (const int cpu : topology.cpu_order()) text += fmt::format(" {}", cpu);
  return text;
}

TEST(Topology, SpeaksInTheKernelsNumbers) {
  const Topology host = numbered("SCTTCTTSCTTCTT", {0, 4, 2, 6, 1, 5, 3, 7});
  EXPECT_EQ(host.to_string(cpus("0,2,4,6-7,99")), "scttcttSCTTCTt");
  EXPECT_EQ(host.whole_cores(cpus("2,5,99")), cpus("1-2,5-6"));
  EXPECT_EQ(host.socket_core_pairs(cpus("0-2")), "0:0,0:1,1:0");
}

TEST(Topology, TheSiteMayNameTheEfficiencyCores) {
  const Topology host = numbered("SCTTCTTE", {0, 2, 1, 3, 4});
  EXPECT_EQ(describe(*with_efficiency_cpus(host, cpus("3"))), "SCTTETTC 0 2 1 3 4");
}

TEST(Merge, OfflineCpusKeepTheirPlaces) {
  const Topology whole = numbered("SCTTCTTSCTTCTT", {0, 4, 2, 6, 1, 5, 3, 7});
  EXPECT_EQ(describe(*merge_topologies(whole, numbered("SCCSCC", {0, 2, 1, 3}))), describe(whole));
  EXPECT_EQ(describe(*merge_topologies(numbered("SCC", {0, 2}), whole)), describe(whole));
}

TEST(Merge, SomeCpusComeAsOthersGo) {
  const Topology known = numbered("SXCTTCSXC", {0, 4, 2, 1});
  const Topology seen = numbered("SXCCTTSXCC", {0, 2, 6, 1, 3});
  EXPECT_EQ(describe(*merge_topologies(known, seen)), "SXCTTCTTSXCC 0 4 2 6 1 3");
}

TEST(Merge, MemoryAndDevicesKeepTheirOfflineCpus) {
  Topology::Blueprint known = parse_topology_string("NSCCNSCC")->topology->blueprint();
  known.devices = {{"gpu", "0000:01:00.0", {"gpu:0"}, cpus("2-3")}};
  Topology::Blueprint seen = parse_topology_string("NSCC")->topology->blueprint();
  seen.memory.push_back({.id = 1});
  seen.devices = {{"gpu", "0000:01:00.0", {"gpu:0"}, cpus("0-1")}};
  const auto merged = merge_topologies(Topology(known), Topology(seen));
  EXPECT_EQ(merged->memory()[1].cpus, cpus("2-3"));
  EXPECT_EQ(merged->devices()[0].cpus, cpus("2-3"));
}

}  // namespace
}  // namespace bindd
