// A host's tree, compiled once into flat arrays in pre-order. Threads are numbered left to right
// by *position*, so that every unit is a range of positions whatever the kernel's CPU numbers are.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/model/result.h"

namespace bindd {

inline constexpr int kMaxThreads = 65536;

struct MemoryNode {
  int id = 0;  // the kernel's number
  CpuSet cpus;
  uint64_t bytes = 0;
  std::string kind;  // "DRAM", "HBM", "GPUMemory", ...
};

struct Device {
  std::string kind;                // "gpu", "nic" or "infiniband"
  std::string pci;                 // "0000:c1:00.0"
  std::vector<std::string> names;  // "gpu:0", "cuda0", "mlx5_0", ...
  CpuSet cpus;
};

class Topology {
 public:
  struct Node {
    char letter;  // N S X Y C E T; a core's only thread has no node
    int parent;   // an index into nodes(), or -1
    int first;    // its threads are the positions [first, end)
    int end;
  };

  std::span<const Node> nodes() const;
  // The kernel's CPU number at each position.
  std::span<const int> cpu_order() const;
  const CpuSet& cpus() const;
  CpuSet cpus_of(const Node& node) const;
  // Every thread of each core that `cpus` touches.
  CpuSet whole_cores(const CpuSet& cpus) const;
  std::span<const MemoryNode> memory() const;
  std::span<const Device> devices() const;
  // Dies are not placed on; they only tell how much of a host is awake.
  std::span<const CpuSet> dies() const;

  // The topology string, with `marked` in lowercase.
  std::string to_string(const CpuSet& marked = {}) const;
  // The logical "socket:core" pairs of the cores that `cpus` touches: "0:0,0:1,1:0".
  std::string socket_core_pairs(const CpuSet& cpus) const;
};

// A host, and the threads that its description says are held.
struct Host {
  std::shared_ptr<const Topology> topology;
  CpuSet held;
};

Result<Host> parse_topology_string(std::string_view text);

// The same tree, with the cores that `efficiency_cpus` touches as E and all others as C.
std::shared_ptr<const Topology> with_efficiency_cpus(const Topology& topology,
                                                     const CpuSet& efficiency_cpus);
// `seen`, with the CPUs that only `known` has (they are offline now) back in their places.
std::shared_ptr<const Topology> merge_topologies(const Topology& known, const Topology& seen);

}  // namespace bindd
