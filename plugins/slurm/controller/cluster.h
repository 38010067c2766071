// What bindd knows inside slurmctld: the site's settings, and the nodes that the site has
// described. Nothing here calls Slurm or starts a process, and only load() reads a file.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/model/request.h"
#include "plugins/slurm/controller/node_kind.h"

namespace bindd {
struct Config;
}

namespace bindd::slurm {

// The job's request in the one-word form, from its spank_job_env. Empty if the job has no request.
std::string request_word(std::span<char* const> spank_job_env);

// Every method may be called from any thread.
class Cluster {
 public:
  // Reads bindd.json (or the file that BINDD_CONFIG names), and slurm-nodes.jsonl beside it.
  // If bindd.json is bad, Slurm places every job. A bad description leaves its nodes to Slurm.
  static std::unique_ptr<Cluster> load();
  ~Cluster();

  // The faults that load() found, for the log.
  const std::vector<std::string>& faults() const { return faults_; }

  // Whether bindd chooses the cores of this partition's jobs.
  bool covers(std::string_view partition) const;
  // Whether bindd also chooses the cores of jobs without a request.
  bool places_plain_jobs() const;
  // How long a job without a request may wait for an unsplit place. By default it is 0.
  Milliseconds unsplit_wait() const;

  // The kind lives as long as this object, and identical nodes share one kind. The error is
  // kNotFound for a node that nobody described, and kConfig for a stale description.
  Result<const NodeKind*> kind_of(std::string_view node, const Geometry& geometry) const;
  // The checksum of the node's description. It is empty for a node that nobody described.
  std::string checksum_of(std::string_view node) const;

  // What to place on one node for a job with a request, after the site's policy. Each of the job's
  // tasks on the node gets a slot, unless the request has its own number of slots. bnear=auto
  // stands for `gpus`, such as "gpu:0,gpu:2". The strategy is tight unless the job or the site
  // names a strategy, a sort or a window.
  Result<Request> request_of(std::string_view word, int tasks, std::string_view gpus = {}) const;
  // What to place for a job without a request, for which Slurm counts `cores` on this kind of node.
  Result<Request> plain_request(const NodeKind& kind, int cores, std::string_view gpus = {}) const;

 private:
  struct Described;

  Cluster();
  Result<> read_descriptions(const std::string& path);

  std::unique_ptr<Config> config_;
  std::vector<std::string> faults_;
  std::map<std::string, std::shared_ptr<Described>, std::less<>> nodes_;
  mutable std::mutex kinds_mutex_;
};

}  // namespace bindd::slurm
