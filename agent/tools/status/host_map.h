// Who runs where, as rows of cores. The terminal and the picture both draw this map.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "agent/api/answers.h"
#include "agent/model/cpu_set.h"

namespace bindd {

// Gives each binding the number of its letter and colour. A binding keeps its number from one
// update to the next, so that a watched map does not change its letters.
class Marks {
 public:
  void update(const HostStatus& status);
  int of(const Grant& grant) const { return by_grant_.at(grant.grant); }
  // "A". With more bindings than letters and digits, all labels are longer: "AA".
  std::string label(int mark) const;
  int label_width() const { return label_width_; }

 private:
  std::map<GrantNumber, int> by_grant_;
  int label_width_ = 1;
};

// What a thread is used for. Each value is its symbol on the map.
enum class Use : char {
  kFree = '.',
  kFreeEfficiency = ',',
  kPromised = '+',
  kSystem = '#',
  kIsolated = '~',
  kOffline = '-',
  kShared = '!',
  kHeldElsewhere = '*',
  kRuledOut = '_',  // excluded for the request that is being explained
  kHeld = 'A',
};
std::string_view describe(Use use);

struct HostMap {
  struct Thread {
    int cpu = 0;
    Use use = Use::kFree;
    int mark = -1;  // set only for a held thread
  };
  struct Core {
    bool efficiency = false;
    std::vector<Thread> threads;
  };
  // Neighbouring cores of one kind that share their socket, NUMA node and L3 cache.
  struct Row {
    std::vector<int> domains;  // a number for each level, or -1 outside every domain of that level
    std::vector<Core> cores;
    CpuSet cpus;
  };

  std::string levels;  // the letters among S, N and X that the host has, outermost first
  std::vector<Row> rows;
  std::set<Use, std::greater<>> legend;  // the symbols that occur
};

HostMap make_host_map(const HostDescription& host, const HostStatus& status, const Marks& marks,
                      const CpuSet& ruled_out = {});

// "socket", "NUMA" or "L3"
std::string_view level_name(char level);

}  // namespace bindd
