// The parts of job_submit_bindd. They run under the controller's read locks, in several threads.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/base/result.h"
#include "agent/base/text.h"
#include "plugins/slurm/controller/cluster.h"
#include "plugins/slurm/controller/resource_text.h"
#include "plugins/slurm/internals/records.h"

extern "C" {
#include <src/common/xstring.h>
}

namespace bindd::slurm {

inline std::string_view text_of(const char* text) { return text == nullptr ? "" : text; }

// The nodes that a job may get, whether they are up or not.
struct UsableNodes {
  struct Count {
    int nodes = 0;
    int listed = 0;  // the nodes that --nodelist names
  };

  // The kinds come in the order of their first nodes.
  std::vector<std::pair<const NodeKind*, Count>> kinds;
  // The nodes that are left to Slurm.
  Count others;
  std::vector<const part_record_t*> partitions;
};
UsableNodes usable_nodes(const Cluster& cluster, const job_desc_msg_t& job);

// Makes Slurm count what the job's binding will hold. An error rejects the job, and is shown.
Result<> size_for_request(const Cluster& cluster, const std::string& word, job_desc_msg_t& job);

// The answer to `bindctl doctor`, which runs on `node`.
std::string report_on_nodes(const Cluster& cluster, std::string_view node);

}  // namespace bindd::slurm
