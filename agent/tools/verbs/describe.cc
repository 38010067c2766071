#include "agent/base/environment.h"
#include "agent/base/hostlist.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/describe_host.h"
#include "agent/tools/host_query.h"

namespace bindd::cli {
namespace {

struct DescribeCommand : Command {
  std::optional<Path> topology;
  std::optional<Path> file;

  void declare(Flags& flags) override {
    flags.add(kTopologyField, topology);
    flags.add(kConfigField, file);
  }

  Result<int> run(const Invocation& invocation) override {
    std::string nodes = fmt::to_string(fmt::join(invocation.operands, ","));
    if (nodes.empty()) nodes = environment("SLURMD_NODENAME");
    if (nodes.empty()) nodes = short_host_name();
    BINDD_TRY(expand_hostlist(nodes));
    BINDD_ASSIGN(const Config config,
                 topology && !file ? default_config() : load_config(config_path(file)));
    BINDD_ASSIGN(const NodeDescription description, describe_host(nodes, config, topology));
    return print(description.line() + '\n');
  }
};

}  // namespace

Verb describe_verb() {
  return {
      .name = "describe",
      .summary = "describe this host to Slurm's controller, with no agent",
      .usage = "[NODES] [-topology SOURCE] [-config FILE]",
      .description =
          "Prints a line for /etc/bindd/slurm-nodes.jsonl on the controller. NODES lists\n"
          "the nodes that are like this host; by default it is only this host.",
      .operands = Operands::kWords,
      .example = "bindctl describe 'n[001-999]'",
      .command = make_command<DescribeCommand>,
  };
}

}  // namespace bindd::cli
