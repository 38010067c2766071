#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/host_query.h"

namespace bindd::cli {
namespace {

// In the given order, with ascending runs as ranges: "0,4,1,5" or "0-7".
std::string cpu_order(const std::vector<int>& cpus) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    runs.push_back(CpuSet::range(cpus[first], cpus[last]).to_string());
  }
  return join(runs, ",");
}

std::string locality(const CpuSet& cpus) {
  return cpus.empty() ? "near no CPU"
                      : fmt::format("near {} {}", by_count(cpus.size(), "CPU", "CPUs"), cpus);
}

std::string memory_line(const MemoryInfo& node) {
  const int64_t mebibytes = node.bytes >> 20;
  const std::string size = mebibytes > 0 ? fmt::format("{} MiB of ", mebibytes) : "";
  return labelled_line(
      "memory", fmt::format("node {}, {}{}, {}", node.id, size, node.kind, locality(node.cpus)));
}

std::string device_line(const DeviceInfo& device) {
  const std::string names = fmt::format("{} {}", device.pci, join(device.names, " "));
  return labelled_line(device.kind, fmt::format("{}, {}", trim(names), locality(device.cpus)));
}

struct TopologyCommand : Command {
  HostQuery query;

  void declare(Flags& flags) override { query.declare(flags); }
  Result<int> run(const Invocation& invocation) override {
    BINDD_TRY(query.prepare(invocation));
    BINDD_ASSIGN(const HostDescription host, query.call(TopologyCall{}));
    std::string text =
        labelled_line("topology", host.topology) + labelled_line("cpus", cpu_order(host.cpus));
    for (const MemoryInfo& node : host.memory) text += memory_line(node);
    for (const DeviceInfo& device : host.devices) text += device_line(device);
    return print_answer(host, text);
  }
};

}  // namespace

Verb topology_verb() {
  return {
      .name = "topology",
      .summary = "show the host's string, CPU order, memory and devices",
      .usage = "[-topology SOURCE]",
      .description =
          "Shows the host's topology string, the CPU of each thread from left to right,\n"
          "and the memory and devices with their local CPUs. With -topology it needs no\n"
          "agent.",
      .example = "bindctl topology -topology 'synthetic:package:2 core:4 pu:2'",
      .command = make_command<TopologyCommand>,
  };
}

}  // namespace bindd::cli
