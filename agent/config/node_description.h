// A line of slurm-nodes.jsonl, which describes a group of idle nodes to a scheduler's controller:
//
//   {"nodes":"n[1-4]","host":{"tree":"S4C2C2","cpus":[0,2,1,3],"memory":[...]}}
//
// Each letter of the tree is followed by its number of threads. Facts that differ between hosts of
// one model, such as the exact size of their memory, are left out.
#pragma once

#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "agent/placement/occupancy.h"

namespace bindd {

inline constexpr std::string_view kNodesFile = "slurm-nodes.jsonl";
// The doctor asks Slurm's controller about the descriptions with a test job whose comment is this
// word and a node's name. Each line of the answer is this word and a key=value.
inline constexpr std::string_view kDoctorsWord = "bindd-doctor";

struct NodeDescription {
  std::string nodes;  // a host list
  std::string host;   // JSON, which is the same text for hosts of one model

  static NodeDescription of(std::string nodes, const Occupancy& idle);
  static Result<NodeDescription> parse(std::string_view line);

  std::string line() const;
  // Anybody may have edited the file, so this checks everything that placement relies on.
  Result<Occupancy> compile() const;
  // A short text that is equal for hosts of one model.
  std::string checksum() const;
};

}  // namespace bindd
