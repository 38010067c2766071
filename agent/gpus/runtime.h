// How a vendor's runtime finds, numbers and selects GPUs. Each vendor's rules are in a file of
// their own, and need only the driver's files, never the vendor's libraries.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/model/topology.h"

namespace bindd {

// Environment variables, as pairs of name and value.
using Variables = std::vector<std::pair<std::string, std::string>>;

// What a process knows of GPUs. The default knows nothing, and assumes that it can open every GPU.
struct GpuSurroundings {
  std::function<std::optional<std::string>(const char* name)> variable = [](const char*) {
    return std::optional<std::string>();
  };
  std::optional<std::string> root;  // the directory that holds proc, sys and dev

  static GpuSurroundings of_this_process();
  bool has_visibility_variable() const;
};

// Unset the first list, then set the second.
struct GpuVariables {
  std::vector<std::string> unset;
  Variables set;
};

struct Gpu {
  int number = 0;  // the K of gpu:K
  std::string pci;
  int partition = 0;
  std::vector<std::string> names;  // as hwloc gives them
  std::string node;                // the file in /dev; empty if the driver does not have this GPU
  std::string uuid;                // as the driver or a scheduler gives it, or empty
  int index = 0;                   // the position among the GPUs that the process can open
};
using Gpus = std::vector<Gpu>;

class GpuRuntime {
 public:
  static const GpuRuntime& of(GpuVendor vendor);
  virtual ~GpuRuntime() = default;

  // The name of the visibility variable.
  virtual const char* variable() const = 0;
  // How many GPUs the driver makes of the card at this address.
  virtual int count_partitions(const std::string& /*root*/, const std::string& /*pci*/) const {
    return 1;
  }
  // Fills in each GPU's node and UUID, and puts the GPUs in the runtime's order.
  virtual void ask_driver(const std::optional<std::string>& root, Gpus& gpus) const = 0;
  // The GPUs of `open` that the inherited variables name, or nothing if they set no limit.
  virtual std::optional<Gpus> visible(const Gpus& open, const GpuSurroundings& surroundings) const;
  // The variables that make a program see only `shown`, where it can open the GPUs in `open`.
  virtual GpuVariables show(const Gpus& shown, const Gpus& open,
                            const GpuSurroundings& surroundings) const = 0;
  // Whether a program's device K is the Kth entry of the variable.
  virtual bool keeps_order() const { return true; }
  // Whether a program takes all partitions of a card for one device.
  virtual bool joins_partitions(const GpuSurroundings& /*surroundings*/) const { return false; }
  // The processes that compute on `gpus`, for read_gpu_users(). Call this in a separate process,
  // since that process may become the vendor's tool, which then prints the list.
  virtual Result<std::string> list_users(const std::string& root, const Gpus& gpus) const = 0;

 protected:
  // A line of list_users().
  static std::string user_line(const Gpu& gpu, std::string_view pid);
  // Reads indexes and UUIDs as CUDA and ROCm do: the list ends at an entry that names no new GPU.
  static Gpus select(std::string_view list, const Gpus& from);
  static std::string render_node(const std::string& root, const std::string& pci);
  // The names in a folder that begin with `prefix`. A missing folder gives an empty list.
  static std::vector<std::string> list_folder(const std::string& path, std::string_view prefix);
};

// The host's GPUs, with what their driver says of them.
Gpus gpus_by_driver(const Topology& host, const std::string& root);
// Each GPU's number with each of its users. A line is "00000000:3B:00.0, 4242", and a partition's
// address ends in "/2". Other lines are passed over.
std::set<std::pair<int, pid_t>> read_gpu_users(const Topology& host, std::string_view lines);

const GpuRuntime& cuda_runtime();
const GpuRuntime& rocm_runtime();
const GpuRuntime& level_zero_runtime();

}  // namespace bindd
