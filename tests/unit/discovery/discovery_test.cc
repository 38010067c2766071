// Hosts as hwloc describes them, and the failures that such hosts have caused in other binders.
#include <gtest/gtest.h>
#include <hwloc.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif
#include <sched.h>
#include <sys/mman.h>

#include "agent/base/file.h"
#include "agent/discovery/discover.h"
#include "agent/placement/devices/layout.h"
#include "agent/placement/explain/explain.h"
#include "tests/unit/discovery/xml_host.h"
#include "tests/unit/placement/support.h"

namespace bindd {
namespace {

Result<Host> load_xml(std::string_view xml) {
  const UniqueFd file(memfd_create("host.xml", 0));
  EXPECT_TRUE(write_all(file.get(), xml));
  return load_host(fmt::format("/proc/self/fd/{}", file.get()));
}

Host xml_host(const std::vector<XmlSocket>& sockets, std::string_view after = "") {
  return must(load_xml(XmlWriter().host(sockets, after)));
}

std::string string_of(const Result<Host>& host) {
  return host ? host->topology->to_string() : host.error().message;
}

testing::AssertionResult has(std::string_view text, std::string_view part) {
  return testing::AssertionResult(text.find(part) != std::string_view::npos) << text;
}

std::string reason(const Occupancy& occupancy, std::string_view word, const Scope& scope = {}) {
  const Request request = request_of(word);
  return refusal_reason(occupancy, request, scope, place(occupancy, request, scope), {});
}

// Of four nodes: 0 is nearest to 3, and 1 to 2, although those are on different sockets.
constexpr std::string_view kCrossedDistances =
    R"(<distances2 type="NUMANode" nbobjs="4" kind="5" name="NUMALatency" indexing="os">
<indexes length="8">0 1 2 3 </indexes>
<u64values length="48">10 20 30 15 20 10 15 30 30 15 10 20 15 30 20 10 </u64values>
</distances2>
)";

TEST(Discovery, ThisHostIsWholeWhateverTheCallersMask) {
  cpu_set_t original;
  cpu_set_t pinned{};
  cpu_set_t after;
  ASSERT_EQ(sched_getaffinity(0, sizeof original, &original), 0);
  CPU_SET(sched_getcpu(), &pinned);
  ASSERT_EQ(sched_setaffinity(0, sizeof pinned, &pinned), 0);
  const auto topology = discover_this_host();
  sched_getaffinity(0, sizeof after, &after);
  sched_setaffinity(0, sizeof original, &original);

  EXPECT_TRUE(CPU_EQUAL(&pinned, &after));
  EXPECT_EQ(must(topology)->cpus(), cpus(must(read_file("/sys/devices/system/cpu/online"))));
}

TEST(Discovery, ReadsEachKindOfSource) {
  EXPECT_EQ(string_of(load_host(" SCcSCC\r")), "SCCSCC");
  EXPECT_EQ(string_of(load_host("synthetic:pack:2 l2:2 core:1 pu:2")), "NSYCTTYCTTSYCTTYCTT");
  EXPECT_EQ(string_of(load_host("synthetic:pack:2 pu:2")), "NSCCSCC");
  EXPECT_EQ(must(load_host("synthetic:pack:2 die:2 core:2 pu:1")).topology->dies().size(), 4U);

  std::string saved_on_windows = "\xef\xbb\xbf";
  for (const char letter : XmlWriter().host({{{cpus("0-1"), {{0}}}}})) {
    saved_on_windows += letter == '\n' ? "\r\n" : fmt::to_string(letter);
  }
  EXPECT_EQ(string_of(load_xml(saved_on_windows)), "NSCC");
}

TEST(Discovery, ReadsXmlOfFormatOne) {
  const std::string sets =
      R"( cpuset="0x1" complete_cpuset="0x1" online_cpuset="0x1" allowed_cpuset="0x1">)";
  EXPECT_EQ(string_of(load_xml(
                fmt::format("<?xml version=\"1.0\"?>\n<topology>\n<object "
                            "type=\"Machine\"{}<object type=\"Socket\"{}<object type=\"PU\" "
                            "os_index=\"0\"{}</object></object></object></topology>",
                            sets, sets, sets))),
            "NSC");
}

// Format 3.0 gives the types of a device as bits: 16 is a network's, and 32 OpenFabrics'.
TEST(Discovery, ReadsXmlOfFormatThreeOrSaysWhatItNeeds) {
  std::string xml = XmlWriter().host(
      {{{cpus("0-1"), {{0}}, {{"0000:01:00.0", "0200 [15b3", "mlx4_0", 16 | 32}}}}});
  xml.replace(xml.find("2.0"), 3, "3.0");
  const Result<Host> host = load_xml(xml);
  if (HWLOC_VERSION_MAJOR == 2 && HWLOC_VERSION_MINOR < 10) {
    EXPECT_TRUE(has(string_of(host), "cannot read XML of format 3.0"));
    EXPECT_TRUE(has(string_of(host), "--export-xml-flags v2, or use hwloc 2.10 or later"));
  } else {
    ASSERT_EQ(string_of(host), "NSCC");
    EXPECT_EQ(host->topology->devices().front().kind, "infiniband");
  }
}

TEST(Discovery, NamesWhatIsWrongWithASource) {
#ifdef __SANITIZE_ADDRESS__
  const __lsan::ScopedDisabler leaks_allowed;  // hwloc 2.9 loses the object at which XML breaks off
#endif
  EXPECT_EQ(load_host("/no/such/host.xml").error().kind, ErrorKind::kNotFound);
  EXPECT_TRUE(has(string_of(load_host("SCQ")), "'Q' at letter 3"));
  EXPECT_TRUE(
      has(string_of(load_host("synthetic:pack:two")), "not an hwloc synthetic description"));
  EXPECT_TRUE(has(string_of(load_host("synthetic:pack:999 core:999 pu:999")), "65536"));
  EXPECT_TRUE(has(string_of(load_xml("")), "not hwloc XML"));
  EXPECT_TRUE(has(string_of(load_xml("<topology version=\"3.0\"></topology>")), "format 3.0"));
  const std::string whole = XmlWriter().host({{{cpus("0-1"), {{0}}}}});
  EXPECT_TRUE(has(string_of(load_xml(whole.substr(0, whole.size() / 2))), "cut short"));
}

// Twelve cores in three kinds of four, each with these "NAME=VALUE" facts.
std::string string_with_kinds(const std::array<std::string_view, 3>& kinds) {
  std::string xml;
  for (int first = 0; const std::string_view facts : kinds) {
    xml += fmt::format("<cpukind cpuset=\"{}\">\n", CpuSet::range(first, first + 3).to_mask());
    for (const std::string_view fact : split(facts, ' ')) {
      const auto parts = split(fact, '=');
      xml += fmt::format("<info name=\"{}\" value=\"{}\"/>\n", parts[0], parts[1]);
    }
    xml += "</cpukind>\n";
    first += 4;
  }
  return xml_host({{{cpus("0-11"), {{0}}}}}, xml).topology->to_string();
}

TEST(Discovery, LowPowerCoresAreEfficiencyCores) {
  EXPECT_EQ(
      string_with_kinds({"CoreType=IntelCore", "CoreType=IntelAtom", "CoreType=IntelLowPower"}),
      "NSCCCCEEEEEEEE");
  EXPECT_EQ(string_with_kinds({"CoreType=IntelCore FrequencyMaxMHz=5000",
                               "CoreType=IntelCore FrequencyMaxMHz=4000",
                               "CoreType=IntelLowPower FrequencyMaxMHz=4900"}),
            "NSCCCCCCCCEEEE");
}

TEST(Discovery, TellsEfficiencyCoresByTypeThenCapacityThenFrequency) {
  EXPECT_EQ(string_with_kinds({"CoreType=IntelCore FrequencyMaxMHz=3000",
                               "CoreType=IntelCore FrequencyMaxMHz=5000",
                               "CoreType=IntelAtom FrequencyMaxMHz=5000"}),
            "NSCCCCCCCCEEEE");
  EXPECT_EQ(string_with_kinds({"LinuxCapacity=849 FrequencyMaxMHz=5000",
                               "LinuxCapacity=850 FrequencyMaxMHz=1000",
                               "LinuxCapacity=1000 FrequencyMaxMHz=5000"}),
            "NSEEEECCCCCCCC");
  EXPECT_EQ(string_with_kinds({"LinuxCapacity=1024 FrequencyMaxMHz=5000",
                               "LinuxCapacity=1024 FrequencyMaxMHz=3000",
                               "LinuxCapacity=1024 FrequencyMaxMHz=4900"}),
            "NSCCCCEEEECCCC");
}

TEST(AwkwardHosts, HbmAddsNoNumaUnit) {
  Occupancy occupancy = occupancy_of(xml_host(
      {{{cpus("0-1"), {{0, 1 << 30, "HBM"}, {2}}}}, {{cpus("2-3"), {{1, 1 << 30, "HBM"}, {3}}}}}));
  for (const char* expected : {"0-1", "2-3", "busy"}) {
    const Decision decision = place(occupancy, request_of("bunit=N"));
    EXPECT_EQ(summary(decision), expected);
    occupancy.hold(decision.cpus);
  }
  const Topology& topology = occupancy.topology();
  EXPECT_EQ(memory_nodes_of(topology, cpus("0")), cpus("0,2"));
  EXPECT_EQ(memory_policy_nodes(topology, cpus("1-3"), MemoryMode::kPreferred), cpus("3"));
  EXPECT_EQ(memory_policy_nodes(topology, cpus("1-3"), MemoryMode::kInterleave), cpus("0-3"));
  EXPECT_EQ(memory_policy_nodes(topology, cpus("1-3"), MemoryMode::kNone), CpuSet());
}

TEST(Memory, OnlyAFenceIncludesGpuMemory) {
  const Host host =
      xml_host({{{cpus("0-1"), {{0}}}}, {{cpus("2-3"), {{8}, {255, 1 << 30, "GPUMemory"}}}}});
  EXPECT_EQ(memory_nodes_of(*host.topology, cpus("2")), cpus("8"));
  EXPECT_EQ(memory_policy_nodes(*host.topology, cpus("0"), MemoryMode::kLocal), cpus("0,255"));
}

TEST(AwkwardHosts, CoresWithoutMemoryUseTheNearest) {
  const std::vector<XmlSocket> sockets = {{{cpus("0-1"), {{0}}}, {cpus("2-3"), {{1, 0}}}},
                                          {{cpus("4-5"), {{2}}}, {cpus("6-7"), {{3, 0}}}}};
  const auto fences = [](const Host& host) {
    std::string nodes;
    for (const CpuSet& slot : place(occupancy_of(host), request_of("slots=8,bmem=local")).slots) {
      nodes += memory_policy_nodes(*host.topology, slot, MemoryMode::kLocal).to_string();
    }
    return nodes;
  };
  EXPECT_EQ(fences(xml_host(sockets, kCrossedDistances)), "00222200");
  EXPECT_EQ(fences(xml_host(sockets)), "00002222");
}

TEST(AwkwardHosts, EitherOfL3AndNumaMayBeTheLarger) {
  const Occupancy l3_outside =
      occupancy_of(must(load_host("synthetic:pack:1 l3:1 numa:2 core:2 pu:1")));
  EXPECT_EQ(answer(l3_outside, "bunit=X"), "0-3");
  EXPECT_EQ(answer(l3_outside, "bunit=N"), "0-1");
  const Occupancy l3_inside =
      occupancy_of(must(load_host("synthetic:pack:1 numa:1 l3:2 core:2 pu:1")));
  EXPECT_EQ(answer(l3_inside, "bunit=X"), "0-1");
  EXPECT_EQ(answer(l3_inside, "bunit=N"), "0-3");
}

TEST(AwkwardHosts, LikeCoresAtDifferentFrequenciesAreAllPowerCores) {
  EXPECT_EQ(
      string_with_kinds({"FrequencyMaxMHz=4600", "FrequencyMaxMHz=4700", "FrequencyMaxMHz=4800"}),
      "NSCCCCCCCCCCCC");
}

TEST(AwkwardHosts, EfficiencyCoresDoNotPadARequest) {
  EXPECT_EQ(answer(occupancy_of("SCCCCCCCCEEEEEEEE"), "bamount=9"), "never");
}

TEST(AwkwardHosts, ARefusalNamesIsolatedCpus) {
  const Occupancy occupancy = occupancy_of("SCCCCCCCC", {.isolated = cpus("4-7")});
  EXPECT_EQ(answer(occupancy, "bamount=6"), "never");
  EXPECT_TRUE(has(reason(occupancy, "bamount=6"), "CPUs 4-7 are isolated"));
}

TEST(AwkwardHosts, ThreadsWithinOneL3) {
  EXPECT_EQ(answer(occupancy_of("SXcttCTTCTTCTTXCTTCTTCTTCTT"), "bunit=T,bamount=7,bwithin=X"),
            "8-14");
}

// The GPU with the lowest address is on the last node. The first VGA device is a server's console.
Host gpu_host(std::string_view distances = "") {
  return xml_host(
      {{{cpus("0-1"), {{0}}, {{"0000:02:00.0", "0300 [1a03"}, {"0000:c1:00.0", "0302 [10de"}}},
        {cpus("2-3"), {{1}}, {{"0000:41:00.0", "0200 [8086", "enP1s0", 2}}}},
       {{cpus("4-5"), {{2}}, {{"0000:81:00.0", "0200 [15b3", "mlx5_0", 3}}},
        {cpus("6-7"), {{3}}, {{"0000:11:00.0", "0302 [10de", "cuda1", 5}}}}},
      distances);
}

TEST(AwkwardHosts, GpusCountByPciAddress) {
  const Occupancy occupancy = occupancy_of(gpu_host());
  for (const char* name : {"gpu:0", "CUDA1", "0000:11:00.0", "11:00.0", "00000000:11:00.0"}) {
    EXPECT_EQ(answer(occupancy, fmt::format("bunit=N,bnear={}", name)), "6-7") << name;
  }
  EXPECT_EQ(answer(occupancy, "bnear=gpu:0,gpu:1,slots=3"), "6;0;7");
  EXPECT_EQ(answer(occupancy, "bnear=gpu:0,enP1s0,bamount=3"), "2-3,6");
}

TEST(AwkwardHosts, ADeviceOutsideThePool) {
  const CpuSet socket = cpus("0-3");
  const Scope scope{.pool = &socket};
  const Occupancy occupancy = occupancy_of(gpu_host(kCrossedDistances));
  EXPECT_EQ(answer(occupancy, "bnear=mlx5_0", scope), "never");
  EXPECT_TRUE(
      has(reason(occupancy, "bnear=mlx5_0", scope), "near 'mlx5_0' (-bnear), among CPUs 4-5"));
  EXPECT_EQ(answer(occupancy, "bnear=mlx5_0,bsoft", scope), "2 -bnear");
  EXPECT_EQ(answer(occupancy, "bnear=gpu:0,bsoft", scope), "0 -bnear");
}

TEST(Devices, SoftRequestsWidenByDistanceOrElseOnTheSameSocket) {
  EXPECT_EQ(answer(occupancy_of(gpu_host(kCrossedDistances)), "bnear=gpu:0,bamount=4,bsoft"),
            "0-1,6-7 -bnear");
  EXPECT_EQ(answer(occupancy_of(gpu_host()), "bnear=gpu:0,bamount=4,bsoft"), "4-7 -bnear");
  EXPECT_EQ(answer(occupancy_of(gpu_host()), "bnear=gpu:0,bamount=8,bwithin=S,bstop=S,bsoft"),
            "0-7 -bwithin -bnear -window");
}

TEST(Devices, AnUnknownOneIsAnsweredWithThoseThatExist) {
  EXPECT_EQ(reason(occupancy_of(gpu_host()), "bnear=gpu:2"),
            "-bnear: this host has no device 'gpu:2'; it has gpu:0 cuda1 (0000:11:00.0), "
            "enP1s0 (0000:41:00.0), mlx5_0 (0000:81:00.0), gpu:1 (0000:c1:00.0)");
}

TEST(Devices, EachKindHasItsNearest) {
  const Host host = gpu_host();
  std::string nearest;
  for (const char* kind : {"gpu", "nic", "infiniband"}) {
    Devices devices;
    for (const Device& device : host.topology->devices()) {
      if (device.kind == kind) devices.push_back(&device);
    }
    for (const Device* device : nearest_of(*host.topology, cpus("4"), devices)) {
      nearest += fmt::format("{}={} ", device->kind, device->names[0]);
    }
  }
  EXPECT_EQ(nearest, "gpu=gpu:0 nic=enP1s0 infiniband=mlx5_0 ");
}

// Each GPU's names and CPUs, on a host with these devices beside CPU 0 and those beside CPU 1.
std::string gpus_of(std::vector<XmlGroup::Pci> first, std::vector<XmlGroup::Pci> second) {
  const Host host =
      xml_host({{{cpus("0"), {{0}}, std::move(first)}}, {{cpus("1"), {{1}}, std::move(second)}}});
  std::string text;
  for (const int number : host.topology->gpus()) {
    const Device& gpu = host.topology->gpu(number);
    text += fmt::format("{} {} near {}; ", fmt::join(gpu.names, " "), gpu.id(), gpu.cpus);
  }
  return text;
}

TEST(Devices, AnFpgaIsNoGpu) {
  EXPECT_EQ(gpus_of({{"0000:10:00.0", "1200 [8086"}, {"0000:11:00.0", "0380 [10ee"}},
                    {{"0000:90:00.0", "0300 [8086"}}),
            "gpu:0 0000:90:00.0 near 1; ");
}

TEST(Devices, OnlyOneVendorsGpusAreNumbered) {
  EXPECT_EQ(gpus_of({{"0000:00:02.0", "0300 [8086"}, {"0000:10:00.0", "1200 [1002"}},
                    {{"0000:90:00.0", "0302 [10de"}}),
            "gpu:0 0000:90:00.0 near 1; ");
  EXPECT_EQ(gpus_of({{"0000:00:02.0", "0300 [8086"}}, {{"0000:90:00.0", "1200 [1002"}}),
            "gpu:0 0000:90:00.0 near 1; ");
}

TEST(Devices, PartitionsAreGpusAndBackEndsAreNot) {
  EXPECT_EQ(gpus_of({{"0000:10:00.0", "1200 [1002", "rsmi0 rsmi1", 1}},
                    {{"0000:90:00.0", "1200 [1002", "rsmi2 opencl0d2 opencl1d2", 1}}),
            "gpu:0 rsmi0 0000:10:00.0 near 0; gpu:1 rsmi1 0000:10:00.0/1 near 0; "
            "gpu:2 rsmi2 opencl0d2 opencl1d2 0000:90:00.0 near 1; ");
}

TEST(Devices, AnRdmaAdapterGoesByItsVerbsName) {
  const Host host =
      xml_host({{{cpus("0"), {{0}}, {{"0000:10:00.0", "0207 [15b3", "hsi0 mlx5_0", 2}}}}});
  EXPECT_EQ(join(host.topology->devices()[0].names, " "), "mlx5_0 hsi0");
}

TEST(Devices, RangesOfGpus) {
  const Occupancy occupancy = occupancy_of(gpu_host());
  EXPECT_EQ(answer(occupancy, "bnear=gpu:0-1,slots=3"), "6;0;7");
  EXPECT_EQ(answer(occupancy, "bnear=GPU:all,slots=2"), "6;0");
  EXPECT_EQ(answer(occupancy, "bnear=gpu:0-2"), "never");
  EXPECT_EQ(answer(occupancy_of("SCC"), "bnear=gpu:all"), "never");
}

TEST(Memory, HbmIsTheSlotsOwnOrTheNearest) {
  const Host host = xml_host({{{cpus("0"), {{0}, {2, 1 << 30, "HBM"}}}, {cpus("1"), {{1}}}},
                              {{cpus("2"), {{3}, {4, 1 << 30, "HBM"}}}}});
  EXPECT_EQ(memory_policy_nodes(*host.topology, cpus("2"), MemoryMode::kHbm), cpus("4"));
  EXPECT_EQ(memory_policy_nodes(*host.topology, cpus("1"), MemoryMode::kHbm), cpus("2"));
  EXPECT_EQ(memory_policy_nodes(*host.topology, cpus("0-2"), MemoryMode::kHbm), cpus("2,4"));
  EXPECT_EQ(answer(occupancy_of(host), "bmem=hbm"), "0");
  EXPECT_EQ(answer(occupancy_of(gpu_host()), "bmem=hbm,bsoft"), "never");
}

}  // namespace
}  // namespace bindd
