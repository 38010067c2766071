// A host's tree, compiled once into flat arrays in pre-order. Threads are numbered left to right
// by *position*, so that every unit is a range of positions whatever the kernel's CPU numbers are.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/domain.h"

namespace bindd {

inline constexpr int kMaxThreads = 65536;

struct MemoryNode {
  int id = 0;  // the kernel's number
  CpuSet cpus;
  uint64_t bytes = 0;
  std::string kind;            // "DRAM", "HBM", "GPUMemory", ...
  bool has_memory = true;      // `bytes` cannot tell: a description may give no sizes.
  std::vector<int> distances;  // to each of Topology::memory(), or empty without a table
};

// GPUs by their numbers on this host.
using GpuSet = CpuSet;

// On a host with GPUs of several vendors, the earlier vendor takes precedence.
enum class GpuVendor { kNone, kNvidia, kAmd, kIntel };
constexpr auto names_of(GpuVendor) {
  return std::to_array<std::string_view>({"none", "nvidia", "amd", "intel"});
}

// Between network adapters of equal speed, the later kind in this list is preferred.
enum class Network { kEthernet, kRdmaEthernet, kFabric, kEfa };

struct Device {
  std::string kind;                // "gpu", "nic", "infiniband" or "other"
  std::string pci;                 // "0000:c1:00.0"
  std::vector<std::string> names;  // "gpu:0", "cuda0", "mlx5_0", ...; the one to use comes first
  CpuSet cpus;
  std::vector<uint64_t> bridges;  // the PCI bridges above the device, outermost first

  GpuVendor vendor = GpuVendor::kNone;
  int gpu = -1;       // the K of gpu:K
  int partition = 0;  // this GPU's index among the partitions of its card

  Network network = Network::kEthernet;
  float link_speed = 0;  // in GB/s, or 0
  // True for an adapter that had no active port at discovery, or a GPU kept for a virtual machine.
  bool is_down = false;
  std::vector<std::string> port_states;  // paths of the kernel's files; none for a described host

  // A GPU keeps its id when another GPU is lost and the numbers change.
  std::string id() const { return partition == 0 ? pci : fmt::format("{}/{}", pci, partition); }
};

class Topology {
 public:
  struct Node {
    char letter;  // N S X Y C E T; a core's only thread has no node
    int parent;   // an index into nodes(), or -1
    int first;    // its threads are the positions [first, end)
    int end;
  };

  // What a topology is compiled from.
  struct Blueprint {
    std::vector<Node> units;  // containers and cores in pre-order; `parent` is not read
    std::vector<int> cpu_order;
    std::vector<MemoryNode> memory;
    std::vector<Device> devices;
    std::vector<CpuSet> dies;
  };

  // One way to write the host in a filter: its string without some of the levels N, X, Y and T.
  struct Spelling {
    std::string letters;
    std::vector<int> nodes;  // for each letter, an index into nodes()
  };

  explicit Topology(Blueprint blueprint);
  Blueprint blueprint() const;

  std::span<const Node> nodes() const { return nodes_; }
  // The kernel's CPU number at each position.
  std::span<const int> cpu_order() const { return cpu_order_; }
  const CpuSet& cpus() const { return cpus_; }
  CpuSet cpus_of(const Node& node) const;
  // Every thread of each core that `cpus` touches.
  CpuSet whole_cores(const CpuSet& cpus) const;
  std::span<const MemoryNode> memory() const { return memory_; }
  // GPUs, NICs and InfiniBand adapters.
  std::span<const Device> devices() const { return all_devices().first(listed_devices_); }
  // devices(), followed by the disks and every other device that -bnear may name.
  std::span<const Device> all_devices() const { return devices_; }
  int gpu_count() const { return static_cast<int>(gpus_.size()); }
  const Device& gpu(int number) const { return devices_[gpus_[number]]; }
  GpuSet gpus() const { return gpus_.empty() ? GpuSet() : GpuSet::range(0, gpu_count() - 1); }
  // Placement takes no die as a unit. Dies only tell how much of a host is awake.
  std::span<const CpuSet> dies() const { return dies_; }

  // The topology string, with `marked` in lowercase.
  std::string to_string(const CpuSet& marked = {}) const;
  // The logical "socket:core" pairs of the cores that `cpus` touches: "0:0,0:1,1:0".
  std::string socket_core_pairs(const CpuSet& cpus) const;

  int thread_count() const { return static_cast<int>(cpu_order_.size()); }
  // Returns -1 for a CPU that the host lacks.
  int position_of(int cpu) const {
    return static_cast<size_t>(cpu) < positions_.size() ? positions_[cpu] : -1;
  }
  std::span<const Domain> domains() const { return domains_; }
  const Domain& core_at(int position) const { return domains_[cores_[position]]; }
  // The level that a unit's letter means on this host. A level that the host lacks has a stand-in.
  Level level_for(char letter) const { return stand_ins_[level_of(letter)]; }
  // The host's levels down to kCore, outermost first.
  std::span<const Level> nesting() const { return nesting_; }
  std::span<const Spelling> spellings() const { return spellings_; }

 private:
  void link_nodes(std::span<const Node> units);
  void find_nesting();
  void find_stand_ins();
  void compile_domains();
  void describe_domains();
  void spell();

  std::vector<Node> nodes_;
  std::vector<int> cpu_order_;
  CpuSet cpus_;
  std::vector<MemoryNode> memory_;
  std::vector<Device> devices_;
  size_t listed_devices_ = 0;
  std::vector<size_t> gpus_;  // by number, an index into devices_
  std::vector<CpuSet> dies_;

  std::vector<int> positions_;  // by CPU number
  std::vector<Domain> domains_;
  std::vector<int> cores_;  // by position, an index into domains_
  std::array<Level, kLevelCount> stand_ins_{};
  std::vector<Level> nesting_;
  std::vector<Spelling> spellings_;
};

// Puts containers and cores in pre-order. Units with the same threads nest as N, S, X, Y and core.
// Drops a unit that lies inside a core or a unit of its own level, or that crosses another unit.
void arrange_units(std::vector<Topology::Node>& units);

// A host, and the threads that its description says are held.
struct Host {
  std::shared_ptr<const Topology> topology;
  CpuSet held;
};

Result<Host> parse_topology_string(std::string_view text);

// The same tree, with the cores that `efficiency_cpus` touches as E and all others as C.
std::shared_ptr<const Topology> with_efficiency_cpus(const Topology& topology,
                                                     const CpuSet& efficiency_cpus);
// Adds to `seen` the offline CPUs that only `known` has, each in its old place.
std::shared_ptr<const Topology> merge_topologies(const Topology& known, const Topology& seen);

}  // namespace bindd
