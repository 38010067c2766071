// The vendors' variables, with a folder in place of the drivers' files.
#include "agent/client/gpu_environment.h"

#include <gtest/gtest.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "agent/gpus/device_numbers.h"

namespace bindd {
namespace {

using Environment = std::map<std::string, std::string>;

// Card K is at 0000:1K:00.0.
class GpuEnvironment : public testing::Test {
 protected:
  ~GpuEnvironment() override { std::filesystem::remove_all(root_); }

  static std::string address(int card) { return fmt::format("0000:1{}:00.0", card); }

  void describe(GpuVendor vendor, int cards, int partitions = 1) {
    for (int gpu = 0; gpu < cards * partitions; ++gpu) {
      grant_.host_gpus.push_back(
          {"gpu", address(gpu / partitions), {fmt::format("gpu:{}", gpu)}, {}, vendor, gpu});
    }
  }

  // Minors run backwards.
  void add_nvidia_card(int card, const std::string& uuid, bool has_node = true) {
    write(fmt::format("proc/driver/nvidia/gpus/{}/information", address(card)),
          fmt::format("Model: \t\t A100\nGPU UUID: \t GPU-{}\nDevice Minor: \t {}\n", uuid,
                      3 - card));
    if (has_node) write(fmt::format("dev/nvidia{}", 3 - card));
  }

  void add_render_node(int card, bool has_node = true) {
    write(fmt::format("sys/bus/pci/devices/{}/drm/renderD{}", address(card), 140 - card));
    if (has_node) write(fmt::format("dev/dri/renderD{}", 140 - card));
  }

  void add_kfd_node(int node, int card, uint32_t partition_bits, bool has_node = true) {
    write("sys/class/kfd/kfd/topology/nodes/0/properties", "simd_count 0\ndrm_render_minor 0\n");
    write(fmt::format("sys/class/kfd/kfd/topology/nodes/{}/properties", node),
          fmt::format("location_id {}\ndomain 0\ndrm_render_minor {}\nunique_id {}\n",
                      (0x10U + card) << 8 | partition_bits, 150 + node, 0xab0 + card));
    add_render_node(card, false);
    if (has_node) write(fmt::format("dev/dri/renderD{}", 150 + node));
  }

  GpuSurroundings with(const Environment& variables) const {
    return {[variables](const char* name) {
              return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
            },
            root()};
  }

  std::string visible(const Environment& variables) const {
    const auto gpus = gpus_in_sight(grant_.host_gpus, with(variables)).visible;
    return gpus ? fmt::format("{}", *gpus) : "no limit";
  }

  // The vendor's variable for a job that holds these GPUs.
  std::string told(const std::vector<std::string>& gpus, const Environment& variables = {}) {
    grant_.cpus = CpuSet::range(0, 0);
    grant_.gpus = gpus;
    const Variables set = gpu_variables(grant_, std::nullopt, with(variables)).set;
    return set.empty() ? "nothing" : set[0].second;
  }

  void write(const std::string& path, const std::string& text = "") const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  Topology host() const {
    Topology::Blueprint blueprint = parse_topology_string("SC")->topology->blueprint();
    for (const DeviceInfo& gpu : grant_.host_gpus) {
      const auto partition = std::ranges::count(blueprint.devices, gpu.pci, &Device::pci);
      blueprint.devices.push_back(
          {"gpu", gpu.pci, gpu.names, {}, {}, gpu.vendor, *gpu.gpu, static_cast<int>(partition)});
    }
    return Topology(std::move(blueprint));
  }

  // `device` is the folder of the GPU below /sys.
  void add_drm_nodes(const std::string& device, int card, int render) const {
    write(fmt::format("sys/{}/drm/card{}/dev", device, card), fmt::format("226:{}\n", card));
    write(fmt::format("sys/{}/drm/renderD{}/dev", device, render), fmt::format("226:{}\n", render));
  }

  // The devices that are denied to keep a job from these GPUs.
  std::string devices_of(int first, int last) const {
    std::string text;
    for (const dev_t device : GpuDeviceNumbers(host(), root()).only_of(GpuSet::range(first, last)))
      text += fmt::format("{}:{} ", major(device), minor(device));
    return text;
  }

  std::string users(const GpuRuntime& runtime) const {
    const Result<std::string> lines = runtime.list_users(root(), gpus_by_driver(host(), root()));
    std::string text;
    for (const auto& [gpu, pid] : read_gpu_users(host(), *lines))
      text += fmt::format("gpu:{}={} ", gpu, pid);
    return text;
  }

  std::string root() const { return root_.string(); }
  Grant& grant() { return grant_; }

 private:
  std::filesystem::path root_ = fmt::format("{}/bindd-gpus-{}", testing::TempDir(), getpid());
  Grant grant_;
};

TEST_F(GpuEnvironment, CudaCountsOnlyTheGpusThatItCanOpen) {
  describe(GpuVendor::kNvidia, 4);
  for (int card = 0; card < 4; ++card) add_nvidia_card(card, fmt::format("{}abc", card), card > 1);
  EXPECT_EQ(told({"gpu:3"}), "GPU-3abc");
  EXPECT_EQ(told({"gpu:0"}), "nothing");
  EXPECT_EQ(visible({{"CUDA_VISIBLE_DEVICES", "1, 0"}}), "[3, 2]");
  EXPECT_EQ(visible({{"CUDA_VISIBLE_DEVICES", "GPU-3a,-1,0"}}), "[3]");
}

TEST_F(GpuEnvironment, CudaDoesNotCountACardThatItsDriverLacks) {
  describe(GpuVendor::kNvidia, 4);
  add_nvidia_card(2, "2abc");
  add_nvidia_card(3, "????????");
  EXPECT_EQ(gpus_in_sight(grant().host_gpus, with({})).reachable, GpuSet::range(2, 3));
  EXPECT_EQ(visible({{"CUDA_VISIBLE_DEVICES", "0"}}), "[2]");
  EXPECT_EQ(told({"gpu:2"}), "GPU-2abc");
  EXPECT_EQ(told({"gpu:2", "gpu:3"}), "0,1");
}

TEST_F(GpuEnvironment, ASchedulersUuidsMayStandInAnyOrderOrNameAMigInstance) {
  describe(GpuVendor::kNvidia, 4);
  for (int card = 0; card < 4; ++card) add_nvidia_card(card, fmt::format("{}abc", card));
  grant().given_gpus = GpuSet::range(2, 3);
  EXPECT_EQ(told({"gpu:2"}, {{"CUDA_VISIBLE_DEVICES", "GPU-3abc,GPU-2abc"}}), "GPU-2abc");
  EXPECT_EQ(told({"gpu:3"}, {{"CUDA_VISIBLE_DEVICES", "MIG-x,MIG-y"}}), "MIG-y");
}

TEST_F(GpuEnvironment, HipChoosesAmongWhatRocrShows) {
  describe(GpuVendor::kAmd, 4);
  for (int card = 0; card < 4; ++card) add_render_node(card, card > 1);
  EXPECT_EQ(told({"gpu:2"}), "0");
  EXPECT_EQ(visible({{"ROCR_VISIBLE_DEVICES", "1,0"}, {"HIP_VISIBLE_DEVICES", "1"}}), "[2]");
  EXPECT_EQ(visible({{"ROCR_VISIBLE_DEVICES", "1"}, {"CUDA_VISIBLE_DEVICES", "1"}}), "[3]");
}

TEST_F(GpuEnvironment, RocmCountsTheKernelsNodesThatItCanOpen) {
  describe(GpuVendor::kAmd, 2, 2);
  add_kfd_node(8, 1, 0);
  add_kfd_node(9, 1, 1, false);
  add_kfd_node(10, 0, 0);
  add_kfd_node(11, 0, 1U << 28);
  for (const int card : {0, 1})
    EXPECT_EQ(rocm_runtime().count_partitions(root(), address(card)), 2);
  EXPECT_EQ(told({"gpu:0", "gpu:1", "gpu:2"}), "1,2,0");
  EXPECT_EQ(told({"gpu:3"}), "nothing");
  EXPECT_EQ(visible({{"ROCR_VISIBLE_DEVICES", "GPU-0000000000000AB1,2"}}), "[2, 1]");
}

TEST_F(GpuEnvironment, LevelZeroCountsTilesOrCards) {
  describe(GpuVendor::kIntel, 3, 2);
  for (int card = 0; card < 3; ++card) add_render_node(card, card > 0);
  const auto mask = [](const char* hierarchy, const char* entries) {
    return Environment{{"ZE_FLAT_DEVICE_HIERARCHY", hierarchy}, {"ZE_AFFINITY_MASK", entries}};
  };
  EXPECT_EQ(visible(mask("COMPOSITE", "1,0.1")), "[3, 4, 5]");
  EXPECT_EQ(visible(mask("FLAT", "9,3,0.1,1")), "[3, 5]");
  EXPECT_EQ(visible(mask("COMBINED", "2")), "[4]");
  EXPECT_EQ(visible(mask("FLAT", "")), "no limit");
  EXPECT_EQ(told({"gpu:3", "gpu:4", "gpu:5"}, mask("COMPOSITE", "")), "0.1,1");
  EXPECT_EQ(told({"gpu:3", "gpu:4", "gpu:5"}, mask("FLAT", "")), "1,2,3");
  grant().others_gpus = GpuSet::range(0, 5);
  EXPECT_EQ(told({}), "4") << "an empty mask would show them all";
}

TEST_F(GpuEnvironment, IntelsDriversTellOfTiles) {
  for (const char* file :
       {"10:00.0/tile0/x", "10:00.0/tile1/x", "11:00.0/drm/card1/gt/gt0/x",
        "11:00.0/drm/card1/gt/gt1/x", "00:02.0/drm/card0/gt/gt0/x", "00:02.0/drm/card0/gt/gt1/x"})
    write(fmt::format("sys/bus/pci/devices/0000:{}", file));
  write("sys/bus/pci/devices/0000:11:00.0/class", "0x038000\n");
  write("sys/bus/pci/devices/0000:00:02.0/class", "0x030000\n");
  EXPECT_EQ(level_zero_runtime().count_partitions(root(), address(0)), 2);
  EXPECT_EQ(level_zero_runtime().count_partitions(root(), address(1)), 2);
  EXPECT_EQ(level_zero_runtime().count_partitions(root(), "0000:00:02.0"), 1);
}

TEST_F(GpuEnvironment, AnInheritedListLosesJustTheGpusThatTheKernelDenies) {
  describe(GpuVendor::kNvidia, 3);
  for (int card = 0; card < 3; ++card) add_nvidia_card(card, fmt::format("{}abc", card), card > 0);
  grant().gpu_enforcement = GpuEnforcement::kCgroup;
  EXPECT_EQ(told({}), "GPU-1abc,GPU-2abc");
  grant().inherited_gpus = {0, 1};
  EXPECT_EQ(told({}, {{"CUDA_VISIBLE_DEVICES", "0,1"}}), "GPU-1abc");
  EXPECT_EQ(told({}, {{"CUDA_VISIBLE_DEVICES", "GPU-0abc,GPU-1abc"}}), "GPU-1abc");
}

TEST_F(GpuEnvironment, AnNvidiaCardIsDeniedByItsMinorAndItsDrmNodes) {
  describe(GpuVendor::kNvidia, 3);
  for (int card = 0; card < 2; ++card) add_nvidia_card(card, "abc");
  add_drm_nodes("bus/pci/devices/" + address(0), 2, 129);
  EXPECT_EQ(devices_of(0, 0), "195:3 226:2 226:129 ");
  EXPECT_EQ(devices_of(1, 2), "195:2 ");
}

TEST_F(GpuEnvironment, EachPartitionOfAnAmdCardHasItsOwnDevicesAndUsers) {
  describe(GpuVendor::kAmd, 1, 2);
  const std::string kfd = "sys/class/kfd/kfd";
  for (int node = 1; node <= 2; ++node) {
    add_kfd_node(node, 0, node - 1);
    add_drm_nodes(fmt::format("class/drm/renderD{}/device", 150 + node), node, 150 + node);
    write(fmt::format("{}/topology/nodes/{}/gpu_id", kfd, node), fmt::format("500{}\n", node));
  }
  EXPECT_EQ(devices_of(1, 1), "226:2 226:152 ");
  write(kfd + "/proc/70/queues/0/gpuid", "5002");
  write(kfd + "/proc/70/queues/1/gpuid", "5002");
  write(kfd + "/proc/71/vram_5001", "0");
  EXPECT_EQ(users(rocm_runtime()), "gpu:1=70 ");
}

TEST_F(GpuEnvironment, TheTilesOfAnIntelCardShareItsDevicesAndUsers) {
  describe(GpuVendor::kIntel, 2, 2);
  for (int card = 0; card < 2; ++card)
    add_drm_nodes("bus/pci/devices/" + address(card), card, 128 + card);
  EXPECT_EQ(devices_of(1, 3), "226:1 226:129 ");

  const auto open_card = [&](int pid, int card, std::string_view engines) {
    write(fmt::format("proc/{}/fdinfo/3", pid),
          fmt::format("pos:\t0\ndrm-pdev:\t{}\n{}", address(card), engines));
    write(fmt::format("proc/{}/fd/0", pid));
    std::filesystem::create_symlink("/dev/dri/renderD128",
                                    fmt::format("{}/proc/{}/fd/3", root(), pid));
  };
  open_card(70, 0, "drm-engine-render:\t900 ns\ndrm-engine-compute:\t0 ns\n");
  open_card(71, 0, "drm-cycles-ccs:\t0\ndrm-total-cycles-ccs:\t7655\n");
  open_card(72, 1, "drm-engine-compute:\t250 ns\n");
  open_card(73, 1, "drm-cycles-ccs:\t12\n");
  EXPECT_EQ(users(level_zero_runtime()), "gpu:2=72 gpu:2=73 gpu:3=72 gpu:3=73 ");
}

}  // namespace
}  // namespace bindd
