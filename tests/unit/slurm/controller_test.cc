#include <gtest/gtest.h>

#include <random>
#include <string>

#include "agent/config/node_description.h"
#include "plugins/slurm/controller/node_kind.h"
#include "plugins/slurm/controller/resource_text.h"
#include "tests/unit/placement/support.h"

namespace bindd::slurm {
namespace {

// Two sockets of two L3 caches of two cores, whose second threads are CPUs 8 to 15, and two GPUs.
Occupancy server(const SiteRules& rules = {}) {
  Topology::Blueprint host =
      must(parse_topology_string(repeat("SNXCTTCTTXCTTCTT", 2))).topology->blueprint();
  for (int& cpu : host.cpu_order) cpu = cpu / 2 + cpu % 2 * 8;
  host.memory = {{0, cpus("0-3,8-11"), 1 << 30, "DRAM", true, {10, 32}},
                 {1, cpus("4-7,12-15"), 1 << 30, "DRAM", true, {32, 10}}};
  for (const int gpu : {0, 1}) {
    host.devices.push_back({.kind = "gpu",
                            .pci = fmt::format("0000:0{}:00.0", gpu),
                            .names = {fmt::format("gpu:{}", gpu)},
                            .cpus = host.memory[1 - gpu].cpus,
                            .bridges = {77U + gpu},
                            .vendor = GpuVendor::kNvidia,
                            .gpu = gpu});
  }
  return Occupancy(std::make_shared<const Topology>(std::move(host)), rules);
}

// The CPUs of each of Slurm's cores.
std::string cores_in_slurm(const Occupancy& host, const Geometry& geometry) {
  const Result<NodeKind> kind = NodeKind::create(host, geometry);
  if (!kind) return "stale";
  std::vector<std::string> cores;
  for (int core = 0; core < geometry.cores; ++core) {
    EXPECT_EQ(kind->cores_of(kind->cpus_of(core)), CpuSet::range(core, core));
    cores.push_back(kind->cpus_of(core).to_string());
  }
  return join(cores, " ");
}

TEST(NodeKind, NumbersCoresAsSlurmdDoes) {
  const std::string whole = "0,8 1,9 2,10 3,11 4,12 5,13 6,14 7,15";
  EXPECT_EQ(cores_in_slurm(server(), {2, 8, 2, 16}), whole);
  EXPECT_EQ(cores_in_slurm(server(), {2, 8, 2, 8}), whole) << "CPUs= counts cores";
  EXPECT_EQ(cores_in_slurm(server(), {2, 8, 1, 8}), whole) << "ThreadsPerCore=1";
  EXPECT_EQ(cores_in_slurm(server(), {4, 8, 2, 16}), whole) << "l3cache_as_socket";
  EXPECT_EQ(cores_in_slurm(occupancy_of("SNCCNCC"), {2, 4, 1, 4}), "0 1 2 3")
      << "numa_node_as_socket";
  EXPECT_EQ(cores_in_slurm(server(), {16, 16, 1, 16}), "0 8 1 9 2 10 3 11 4 12 5 13 6 14 7 15")
      << "only CPUs=";
}

TEST(NodeKind, FollowsWhatSlurmdDoesWithEfficiencyCores) {
  const Occupancy hybrid = occupancy_of("SXCTTCTTYEEEE");
  EXPECT_EQ(cores_in_slurm(hybrid, {1, 6, 1, 6}), "0-1 2-3 4 5 6 7") << "allow_ecores";
  EXPECT_EQ(cores_in_slurm(hybrid, {1, 2, 2, 4}), "0-1 2-3");
  const NodeKind hidden = must(NodeKind::create(hybrid, {1, 2, 2, 4}));
  EXPECT_EQ(answer(hidden.idle(), "cores=all"), "0-3");
  EXPECT_EQ(answer(hidden.idle(), "bunit=E"), "never");
}

TEST(NodeKind, IsStaleForAnotherGeometry) {
  for (const Geometry& other : std::initializer_list<Geometry>{
           {2, 16, 2, 32}, {1, 8, 2, 16}, {2, 8, 4, 32}, {2, 16, 1, 16}, {0, 0, 0, 0}}) {
    EXPECT_EQ(cores_in_slurm(server(), other), "stale") << other.sockets << ' ' << other.cores;
  }
  EXPECT_EQ(cores_in_slurm(occupancy_of("SCTTEE"), {4, 4, 1, 4}), "stale");
}

TEST(NodeKind, KeepsASpecialisedCoresCacheOnlyIfTheAgentWithholdsItToo) {
  const Geometry geometry{2, 8, 2, 16, cpus("0")};
  EXPECT_EQ(answer(must(NodeKind::create(server(), geometry)).idle(), "bunit=X"), "2-3,10-11");
  EXPECT_EQ(
      answer(must(NodeKind::create(server({.reserved = cpus("0")}), geometry)).idle(), "bunit=X"),
      "1,9");
}

TEST(NodeDescription, GivesTheControllerTheNodesOwnAnswers) {
  const Occupancy host = server({.isolated = cpus("7,15"), .reserved = cpus("0")});
  const NodeDescription sent = NodeDescription::of("n[1-2]", host);
  const NodeDescription read = must(NodeDescription::parse(sent.line()));
  EXPECT_EQ(read.nodes, "n[1-2]");
  EXPECT_EQ(read.checksum(), sent.checksum());
  EXPECT_NE(read.checksum(), NodeDescription::of("n[1-2]", server()).checksum());
  const Occupancy copy = must(read.compile());
  EXPECT_EQ(answer(copy, "bunit=S,bnear=gpu:0"), "4-6,12-14");
  for (const char* word : {"bunit=X,slots=4", "bgpus=2", "bamount=5,bnear=gpu:1,bsoft=true"}) {
    EXPECT_EQ(answer(copy, word), answer(host, word)) << word;
  }
}

TEST(NodeDescription, IsRefusedOrSafeToPlaceOnWhateverIsChanged) {
  const std::string line = NodeDescription::of("n1", server()).line();
  constexpr std::string_view kLetters = "0123456789NSXYCET-,";
  std::mt19937 random(1);
  int compiled = 0;
  int refused = 0;
  for (int round = 0; round < 1500; ++round) {
    std::string changed = line;
    const size_t at = random() % (round % 2 == 0 ? line.size() : line.find("memory"));
    changed.replace(at, random() % 3, random() % 2, kLetters[random() % kLetters.size()]);
    const Result<NodeDescription> read = NodeDescription::parse(changed);
    if (!read) continue;
    const Result<Occupancy> host = read->compile();
    ++(host ? compiled : refused);
    if (!host) continue;
    for (const char* word : {"bunit=X,bstrategy=tight", "bgpus=2", "bamount=5,bstrategy=tight",
                             "bamount=5,bnear=gpu:1,bsoft=true"}) {
      EXPECT_TRUE(host->topology().cpus().contains(place(*host, request_of(word)).cpus)) << changed;
    }
  }
  EXPECT_GT(compiled, 50);
  EXPECT_GT(refused, 50);
}

TEST(ResourceText, ReadsConstraintsFromLeftToRight) {
  for (const char* met : {"", "ib", "ib&rome", "milan|ib", "(milan|rome)&ib", "[rome|milan]",
                          "milan&ib|rome", "milan*2", "ib,rome"}) {
    EXPECT_TRUE(meets_constraint("ib,rome", met)) << met;
  }
  for (const char* unmet : {"rom", "ib&milan", "rome|ib&milan", "ib&(milan|genoa)", "milan))"}) {
    EXPECT_FALSE(meets_constraint("ib,rome", unmet)) << unmet;
  }
}

TEST(ResourceText, TellsTypesFromCounts) {
  const std::vector<Gres> node = read_gres("gpu:a100:4(S:0,1),gpu:2080ti:1,disk:no_consume:2K");
  EXPECT_EQ(count_gres(node, "gpu"), 5);
  EXPECT_EQ(count_gres(node, "gpu", "a10"), 0);
  EXPECT_EQ(count_gres(node, "gpu", "2080ti"), 1);
  EXPECT_EQ(count_gres(node, "disk"), 2048);
  const std::vector<Gres> job = read_gres("cpu=4,gres/gpu:a10=2,gres/gpu:1g.5gb");
  EXPECT_EQ(job.size(), 2U);
  EXPECT_EQ(count_gres(job, "gpu", "a10"), 2);
  EXPECT_EQ(count_gres(job, "gpu", "1g.5gb"), 1);
}

}  // namespace
}  // namespace bindd::slurm
