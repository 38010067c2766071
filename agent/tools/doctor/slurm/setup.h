// How a site has set Slurm up. The values are those that scontrol reports where it answers, and
// otherwise those of the files. Changes always start from the files, as the site wrote them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/tools/doctor/settings.h"
#include "agent/tools/doctor/slurm/plugin.h"
#include "agent/tools/doctor/slurm/syntax.h"

namespace bindd::cli {

// This host as Slurm describes it, with what slurm.conf may leave out filled in.
struct SlurmNode {
  std::string name;
  int cpus = 1;  // as many as its threads, its cores or its sockets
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
  // An empty `path` means the usual places. Nothing if this host has no Slurm.
  static Result<std::optional<SlurmSetup>> read(std::string path, const std::string& host);

  // Of the programs on this host, if one of them says.
  std::optional<SlurmRelease> release() const { return release_; }
  const std::optional<SlurmNode>& node() const { return node_; }
  // Those that have this node.
  const std::vector<Settings>& partitions() const { return partitions_; }
  bool constrains_cores() const { return constrains_cores_; }

  // Every value of a key that may be repeated, such as Prolog.
  std::vector<std::string> values(std::string_view key) const;
  bool repeats(std::string_view key) const;
  std::string value(std::string_view key) const;
  // Whether a list such as TaskPlugin has `word`, with or without a prefix such as "task/".
  bool lists(std::string_view key, std::string_view word) const;

  // The output of one of Slurm's commands, run with this slurm.conf.
  Result<std::string> ask(std::vector<std::string> command) const;

  // A file beside slurm.conf. Nothing if this host has no copy of the files.
  std::optional<std::string> path_of(std::string_view name) const;
  // Whether the files here are copies, which slurmd has from the controller.
  bool is_configless() const;

  // As the files have it, after the changes so far.
  std::string written(std::string_view key) const;
  // Each gives no change if the files say so already. Later changes start from earlier ones.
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
  std::vector<SlurmLine> edited_;  // the same after the changes so far
  std::optional<size_t> node_line_;
  std::optional<Settings> running_;

  std::optional<SlurmRelease> release_;
  std::optional<SlurmNode> node_;
  std::vector<Settings> partitions_;
  bool constrains_cores_ = false;
};

}  // namespace bindd::cli
