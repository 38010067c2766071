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

// The job's request in the one-word form, from its spank_job_env. It is empty if there is none.
std::string request_word(std::span<char* const> spank_job_env);

// Every method may be called from any thread.
class Cluster {
 public:
  // Reads bindd.json (or the file that BINDD_CONFIG names), and slurm-nodes.jsonl beside it.
  // A bad bindd.json leaves every job to Slurm, and a bad line of the other file leaves its nodes.
  static std::unique_ptr<Cluster> load();
  ~Cluster();

  // What load() found wrong, for the log.
  const std::vector<std::string>& faults() const { return faults_; }

  // Whether bindd chooses the cores of this partition's jobs.
  bool covers(std::string_view partition) const;
  // Whether it does so for jobs without a request too.
  bool places_plain_jobs() const;
  // How long a job without a request may wait for an unsplit place. By default it is 0.
  Milliseconds unsplit_wait() const;

  // The kind lasts as long as this object, and like nodes get the same pointer. The error is
  // kNotFound for a node that nobody described, and kConfig for a stale description.
  Result<const NodeKind*> kind_of(std::string_view node, const Geometry& geometry) const;
  // That of the node's description, or empty.
  std::string checksum_of(std::string_view node) const;

  // What to place on one node for a job with a request, after the site's policy. There is a slot
  // for each of the job's tasks there, unless the request has its own number of slots. `gpus`, such
  // as "gpu:0,gpu:2", is what bnear=auto stands for. The strategy is tight unless somebody named
  // another, a sort or a window.
  Result<Request> request_of(std::string_view word, int tasks, std::string_view gpus = {}) const;
  // The same for a job without a request, for which Slurm counts `cores` on a node of this kind.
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
