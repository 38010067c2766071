// How a site has set Slurm up. The values come from scontrol if it answers, and otherwise from the
// files. Proposed changes always start from the files, as the site wrote them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/tools/doctor/key_values.h"
#include "agent/tools/doctor/slurm/plugin.h"
#include "agent/tools/doctor/slurm/syntax.h"

namespace bindd::cli {

// This host as Slurm describes it, with defaults for whatever slurm.conf leaves out.
struct SlurmNode {
  std::string name;
  int cpus = 1;  // Slurm may count the node's threads, cores or sockets here.
  int sockets = 1;
  int cores_per_socket = 1;
  int threads_per_core = 1;
  CpuSet special_cores;  // by CpuSpecList or CoreSpecCount, in Slurm's abstract core numbers
  std::string gres;
  std::string features;

  int cores() const { return sockets * cores_per_socket; }
  // How many of the numbers in CpuSpecList make a core.
  int cpus_per_core() const { return cpus > cores() ? threads_per_core : 1; }
};

class SlurmSetup {
 public:
  // An empty `path` means the usual places. Returns nothing if this host has no Slurm.
  static Result<std::optional<SlurmSetup>> read(std::string path, const std::string& host);

  // The release of Slurm's programs on this host, if one of them reports it.
  std::optional<SlurmRelease> release() const { return release_; }
  const std::optional<SlurmNode>& node() const { return node_; }
  // The partitions that contain this node.
  const std::vector<KeyValues>& partitions() const { return partitions_; }
  bool constrains_cores() const { return constrains_cores_; }

  // Every value of a key that may be repeated, such as Prolog.
  std::vector<std::string> values(std::string_view key) const;
  bool repeats(std::string_view key) const;
  std::string value(std::string_view key) const;
  // Whether a list such as TaskPlugin has `word`, with or without a prefix such as "task/".
  bool lists(std::string_view key, std::string_view word) const;

  // The output of one of Slurm's commands, run with this slurm.conf.
  Result<std::string> ask(std::vector<std::string> command) const;

  // The path of a file beside slurm.conf, or nothing if this host has no copy of Slurm's files.
  std::optional<std::string> path_of(std::string_view name) const;
  // Whether the files on this host are copies that slurmd fetched from the controller.
  bool is_configless() const;

  // The key's value in the files, after the changes proposed so far.
  std::string written(std::string_view key) const;
  // These return no edit if the files are already right. Later edits build on earlier edits.
  Edits set(std::string_view key, std::string_view value);
  Edits repeat(std::string_view key, std::string_view value);
  Edits edit_list(std::string_view key, std::string_view added,
                  std::initializer_list<std::string_view> removed = {});
  Edits set_on_node(std::string_view key, std::string_view value);

 private:
  Result<> read_files(const std::string& host);
  Result<> find_node(const std::string& host);
  Result<> find_partitions();
  Result<> ask_controller(const std::string& host);

  Edits add_line(std::string_view key, std::string_view value);

  std::string path_;  // empty if there is no file
  std::vector<SlurmLine> lines_;
  std::vector<SlurmLine> edited_;  // lines_ after the changes proposed so far
  std::optional<size_t> node_line_;
  std::optional<KeyValues> running_;

  std::optional<SlurmRelease> release_;
  std::optional<SlurmNode> node_;
  std::vector<KeyValues> partitions_;
  bool constrains_cores_ = false;
};

}  // namespace bindd::cli
