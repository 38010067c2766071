// Reads the controller's nodes, and which of their cores cons_tres has given out.
#pragma once

#include <string>
#include <vector>

#include "plugins/slurm/controller/cluster.h"
#include "plugins/slurm/select/cons_tres.h"
#include "plugins/slurm/select/glue/bitmaps.h"

namespace bindd::slurm {

// The nodes that one job may choose from.
struct NodeChoice {
  std::vector<Node> nodes;
  std::vector<int> indices;  // into Slurm's table, in rising order
};

class NodeTable {
 public:
  explicit NodeTable(const Cluster& cluster) : cluster_(cluster) {}

  // `reserved` has the cores of other jobs' reservations, and may be null.
  NodeChoice read(const job_record_t& job, bitstr_t* offered, bitstr_t** reserved);
  // Null for a node that is left to Slurm.
  const NodeKind* kind_of(const node_record_t& record) { return entry_of(record).kind; }

 private:
  // Converting a bitmap is slow and comparing it is quick, so `busy` is kept in both forms.
  struct Entry {
    std::string name;
    Geometry geometry;
    OwnedBits unspecialised;
    const NodeKind* kind = nullptr;
    OwnedBits scratch;
    OwnedBits busy_bits;
    CoreSet busy;
    int free = 0;
  };

  Entry& entry_of(const node_record_t& record);

  const Cluster& cluster_;
  std::vector<Entry> entries_;  // by index
};

// The allocations that cons_tres keeps for a partition's running jobs.
std::vector<job_resources_t*> allocations_in(const part_record_t* partition);
// False until a job has run in the partition.
bool has_core_map(const part_record_t* partition);

}  // namespace bindd::slurm
