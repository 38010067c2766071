// The vendors' variables, with a folder in place of the drivers' files.
#include "agent/client/gpu_environment.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

namespace bindd {
namespace {

class GpuEnvironment : public testing::Test {
 protected:
  ~GpuEnvironment() override { std::filesystem::remove_all(root_); }

  // Four GPUs, of which the process has only the nodes of the last two. Minors run backwards.
  void install(GpuVendor vendor) {
    for (int gpu = 0; gpu < 4; ++gpu) {
      const std::string pci = fmt::format("0000:1{}:00.0", gpu);
      grant_.host_gpus.push_back({"gpu", pci, {fmt::format("gpu:{}", gpu)}, {}, vendor, gpu});
      const int minor = 3 - gpu;
      write(fmt::format("proc/driver/nvidia/gpus/{}/information", pci),
            fmt::format("Model: \t\t A100\nGPU UUID: \t GPU-{}abc\nDevice Minor: \t {}\n", gpu,
                        minor));
      write(fmt::format("sys/bus/pci/devices/{}/drm/renderD{}", pci, 128 + minor));
      if (gpu < 2) continue;
      write(fmt::format("dev/nvidia{}", minor));
      write(fmt::format("dev/dri/renderD{}", 128 + minor));
    }
  }

  GpuSurroundings with(const std::map<std::string, std::string>& variables) const {
    return {[variables](const char* name) {
              return variables.contains(name) ? std::optional(variables.at(name)) : std::nullopt;
            },
            root_.string()};
  }

  std::string visible(const std::map<std::string, std::string>& variables) const {
    return fmt::format("{}", gpus_in_sight(grant_.host_gpus, with(variables)).visible.value());
  }

  std::string told_for(const std::string& gpu,
                       const std::map<std::string, std::string>& variables = {}) {
    grant_.cpus = CpuSet::range(0, 0);
    grant_.gpus = {gpu};
    const Variables set = gpu_variables(grant_, std::nullopt, with(variables)).set;
    return set.empty() ? "nothing" : set[0].first + '=' + set[0].second;
  }

  void give(const GpuSet& gpus) { grant_.given_gpus = gpus; }

 private:
  void write(const std::string& path, const std::string& text = "") const {
    std::filesystem::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  std::filesystem::path root_ = fmt::format("{}/bindd-gpus-{}", testing::TempDir(), getpid());
  Grant grant_;
};

TEST_F(GpuEnvironment, CudaCountsOnlyTheGpusThatItCanOpen) {
  install(GpuVendor::kNvidia);
  EXPECT_EQ(told_for("gpu:3"), "CUDA_VISIBLE_DEVICES=1");
  EXPECT_EQ(told_for("gpu:0"), "nothing");
  EXPECT_EQ(visible({{"CUDA_VISIBLE_DEVICES", "1, 0"}}), "[3, 2]");
  EXPECT_EQ(visible({{"CUDA_VISIBLE_DEVICES", "GPU-3a,-1,0"}}), "[3]");
}

TEST_F(GpuEnvironment, ASchedulersUuidsMayStandInAnyOrder) {
  install(GpuVendor::kNvidia);
  give(GpuSet::range(2, 3));
  EXPECT_EQ(told_for("gpu:2", {{"CUDA_VISIBLE_DEVICES", "GPU-3abc,GPU-2abc"}}),
            "CUDA_VISIBLE_DEVICES=GPU-2abc");
}

TEST_F(GpuEnvironment, HipChoosesAmongWhatRocrShows) {
  install(GpuVendor::kAmd);
  EXPECT_EQ(told_for("gpu:2"), "ROCR_VISIBLE_DEVICES=0");
  EXPECT_EQ(visible({{"ROCR_VISIBLE_DEVICES", "1,0"}, {"HIP_VISIBLE_DEVICES", "1"}}), "[2]");
  EXPECT_EQ(visible({{"ROCR_VISIBLE_DEVICES", "1"}, {"CUDA_VISIBLE_DEVICES", "1"}}), "[3]");
}

}  // namespace
}  // namespace bindd
