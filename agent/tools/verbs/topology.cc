#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/tools/inquiry.h"

namespace bindd::cli {
namespace {

// In the given order, with ascending runs as ranges: "0,4,1,5" or "0-7".
std::string cpu_order(const json::array& cpus) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    const auto cpu = [&](size_t index) { return cpus[index].to_number<int>(); };
    while (last + 1 < cpus.size() && cpu(last + 1) == cpu(last) + 1) ++last;
    runs.push_back(last == first ? fmt::to_string(cpu(first))
                                 : fmt::format("{}-{}", cpu(first), cpu(last)));
  }
  return join(runs, ",");
}

std::string locality(const json::object& part) {
  const std::string_view cpus = text_at(part, "cpus");
  return cpus.empty() ? "near no CPU" : fmt::format("near CPUs {}", cpus);
}

std::string memory_line(const json::object& node) {
  const int64_t mebibytes = integer_at(node, "bytes") >> 20;
  const std::string size = mebibytes > 0 ? fmt::format("{} MiB of ", mebibytes) : "";
  return labelled_line("memory", fmt::format("node {}, {}{}, {}", integer_at(node, "id"), size,
                                             text_at(node, "kind"), locality(node)));
}

std::string device_line(const json::object& device) {
  std::string text(text_at(device, "pci"));
  for (const json::value& name : array_at(device, "names"))
    text += fmt::format(" {}", name.as_string());
  return labelled_line(text_at(device, "kind"),
                       fmt::format("{}, {}", trim(text), locality(device)));
}

Result<int> topology(const Invocation& /*invocation*/) {
  BINDD_ASSIGN(Inquiry inquiry, Inquiry::from_flags());
  BINDD_ASSIGN(json::object host, inquiry.ask(topology_flag(), "Topology", {}));
  std::string text = labelled_line("topology", text_at(host, "topology")) +
                     labelled_line("cpus", cpu_order(array_at(host, "cpus")));
  for (const json::value& node : array_at(host, "memory")) text += memory_line(node.as_object());
  for (const json::value& device : array_at(host, "devices")) {
    text += device_line(device.as_object());
  }
  return print_answer(host, text);
}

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
      .flags = {{"topology", "SOURCE"},
                {"config", "FILE", "settings for the -topology; by default none"}},
      .example = "bindctl topology -topology 'synthetic:package:2 core:4 pu:2'",
      .main = topology,
  };
}

}  // namespace bindd::cli
