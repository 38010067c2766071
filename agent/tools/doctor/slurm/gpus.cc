#include <algorithm>

#include "agent/base/file.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/enforce/hierarchy.h"
#include "agent/tools/doctor/slurm/numbering.h"

namespace bindd::cli {
namespace {

// One GPU of gres.conf.
struct GresDevice {
  std::string file;
  const SlurmLine* line = nullptr;  // none if Slurm detects it
  std::optional<size_t> card;       // an index into the agent's
};

struct GresConf {
  std::vector<GresDevice> devices;
  std::string detection = "off";
  bool has_instances = false;
};

// From "gpu:a100:4(S:0-1),gpu:2,nic:1".
int64_t count_gpus(std::string gres) {
  for (size_t open = 0; (open = gres.find('(')) != gres.npos;) {
    gres.erase(open, std::min(gres.find(')', open), gres.size() - 1) + 1 - open);
  }
  int64_t gpus = 0;
  for (const std::string_view entry : split(gres, ',')) {
    const std::vector<std::string_view> parts = split(entry, ':');
    if (to_lower(parts.front()) != "gpu") continue;
    const Result<int64_t> count = parse_integer(parts.back(), 0, 65535);
    gpus += count ? *count : 1;
  }
  return gpus;
}

Result<GresConf> gpus_of_node(const std::vector<SlurmLine>& lines, const std::string& node) {
  GresConf conf;
  bool has_own_detection = false;
  for (const SlurmLine& line : lines) {
    const std::optional<std::string> nodes = line.value("NodeName");
    BINDD_ASSIGN(const auto names, expand_hostlist(nodes.value_or(node)).context(line.where()));
    if (std::ranges::count(names, node) == 0) continue;
    if (const auto detection = line.value("AutoDetect");
        detection && (nodes || !has_own_detection)) {
      conf.detection = to_lower(*detection);
      has_own_detection = nodes.has_value();
    }
    if (to_lower(line.value("Name").value_or("")) != "gpu") continue;
    if (line.value("MultipleFiles")) conf.has_instances = true;
    const std::string list = line.value("File").value_or(line.value("Files").value_or(""));
    BINDD_ASSIGN(const auto files, expand_hostlist(list).context(line.where()));
    for (const std::string& file : files) conf.devices.push_back({file, &line});
  }
  return conf;
}

// hwloc names a card's DRM devices. Only NVIDIA's driver knows which card /dev/nvidiaN is.
bool has_device_file(const DeviceInfo& card, std::string_view file) {
  if (std::ranges::count(card.names, name_of(file)) > 0) return true;
  const Result<std::string> text =
      read_file(fmt::format("/proc/driver/nvidia/gpus/{}/information", card.pci));
  return text && name_of(file) == "nvidia" + KeyValues::from_lines(*text, ':').text("Device Minor");
}

// The card of each, by its device file. Failing that, a card lies near the line's Cores.
void find_cards(std::vector<GresDevice>& devices, const std::vector<DeviceInfo>& cards,
                const std::vector<CpuSet>& cores) {
  std::vector<bool> taken(cards.size());
  const auto take = [&](GresDevice& device, const auto& suits) {
    for (size_t card = 0; !device.card && card < cards.size(); ++card) {
      if (taken[card] || !suits(cards[card])) continue;
      device.card = card;
      taken[card] = true;
    }
  };
  for (GresDevice& device : devices) {
    take(device, [&](const DeviceInfo& card) { return has_device_file(card, device.file); });
  }
  for (GresDevice& device : devices) {
    const Result<CpuSet> near =
        CpuSet::parse(device.line != nullptr ? device.line->value("Cores").value_or("") : "");
    if (!near || near->empty() || near->last() >= std::ssize(cores)) continue;
    take(device, [&](const DeviceInfo& card) { return card.cpus.contains(cores[near->first()]); });
  }
}

// A line for each device takes the place of the first GPU line, and the others go.
Edits in_pci_order(std::vector<GresDevice> devices) {
  std::vector<const SlurmLine*> lines;
  lines.reserve(devices.size());
  for (const GresDevice& device : devices) lines.push_back(device.line);
  lines.erase(std::unique(lines.begin(), lines.end()), lines.end());
  std::ranges::sort(devices, {}, &GresDevice::card);
  std::vector<std::string> texts;
  for (const GresDevice& device : devices) {
    SlurmLine line = *device.line;
    line.set("Count", "");
    texts.push_back(line.set(line.value("File") ? "File" : "Files", device.file).new_text);
  }
  Edits changes;
  for (const SlurmLine* line : lines) {
    changes.push_back(line->replace_with(changes.empty() ? join(texts, "\n") : ""));
  }
  return changes;
}

void check_order(const GresConf& conf, const std::vector<DeviceInfo>& cards, Report& report) {
  const std::vector<GresDevice>& devices = conf.devices;
  if (devices.size() != cards.size() ||
      !std::ranges::all_of(devices, [](const GresDevice& gpu) { return gpu.card.has_value(); })) {
    return report.skip(
        "the order of gres.conf is unchecked: neither File nor Cores tells its cards apart");
  }
  for (size_t index = 0; index < devices.size(); ++index) {
    const GresDevice& device = devices[index];
    if (device.card == index) continue;
    const std::string detail = fmt::format(
        "Slurm's GPU {} is {} at {}, the agent's gpu:{}, so bnear=auto binds near the wrong card",
        index, device.file, cards[*device.card].pci, *device.card);
    if (device.line == nullptr) return report.fault(detail, "use AutoDetect=nvml in gres.conf");
    return report.fault(detail, "list the GPUs in PCI order in gres.conf", in_pci_order(devices));
  }
}

}  // namespace

void check_gpus(const SlurmSetup& slurm, const HostDescription& host, Report& report) {
  const int64_t count = count_gpus(slurm.node()->gres);
  if (count == 0) return;
  std::vector<DeviceInfo> cards = host.devices;
  std::erase_if(cards, [](const DeviceInfo& device) { return !device.gpu; });

  const std::optional<std::string> path = slurm.path_of("gres.conf");
  if (!path) return report.skip("this host has no copy of gres.conf, so its order is unchecked");
  const Result<std::vector<SlurmLine>> lines = read_slurm_file(*path);
  Result<GresConf> conf = lines ? gpus_of_node(*lines, slurm.node()->name) : lines.error();
  if (!conf) return report.fault(conf.error().message, "correct gres.conf");

  if (count != std::ssize(cards) || (conf->has_instances && conf->devices.empty())) {
    return report.warn(
        fmt::format("Slurm counts {} and the agent {}{}, so bnear=auto may mean the wrong card",
                    count_of(count, "GPU"), count_of(std::ssize(cards), "card"),
                    count > std::ssize(cards) && !cards.empty()
                        ? " (Slurm counts each MIG instance or partition)"
                        : ""),
        "have jobs on this node name their card, as in bnear=gpu:0");
  }
  if (conf->detection == "nvidia") {  // without NVML, Slurm sorts the cards by their files' names
    conf->devices.clear();
    for (int64_t minor = 0; minor < count; ++minor) {
      conf->devices.push_back({fmt::format("/dev/nvidia{}", minor)});
    }
  } else if (conf->detection != "off" || count == 1) {
    return;  // the vendors' libraries count in PCI order
  }
  find_cards(conf->devices, cards, cpus_of_slurms_cores(slurm, host));
  check_order(*conf, cards, report);
}

}  // namespace bindd::cli
