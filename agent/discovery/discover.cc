#include "agent/discovery/discover.h"

#include <cctype>
#include <cstdlib>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/discovery/hwloc_reader.h"
#include "agent/discovery/xml.h"

namespace bindd {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Loaded = Result<std::shared_ptr<const Topology>>;

constexpr std::string_view kSynthetic = "synthetic:";

// hwloc takes some settings only from the environment. A value that the user has set stays.
class HwlocSetting {
 public:
  HwlocSetting(const char* name, const char* value)
      : name_(name), ours_(std::getenv(name) == nullptr) {
    setenv(name, value, 0);
  }
  HwlocSetting(const HwlocSetting&) = delete;
  HwlocSetting& operator=(const HwlocSetting&) = delete;
  ~HwlocSetting() {
    if (ours_) unsetenv(name_);
  }

 private:
  const char* name_;
  bool ours_;
};

Result<Hwloc> make_hwloc() {
  // These plugins probe X displays, start OpenCL drivers, read the list of PCI vendors and load
  // libxml2. That is slow and large, and hwloc's Linux backend finds the PCI devices without them.
  const HwlocSetting plugins("HWLOC_PLUGINS_BLACKLIST",
                             "hwloc_gl,hwloc_opencl,hwloc_pci,hwloc_xml_libxml");
  hwloc_topology_t host = nullptr;
  if (hwloc_topology_init(&host) != 0) return errno_error(ErrorKind::kInvalid, "hwloc");
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_L1CACHE, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  return Hwloc(host, hwloc_topology_destroy);
}

Error why_unreadable(int format) {
  constexpr int kNewestFormat = HWLOC_VERSION_MAJOR > 2 || HWLOC_VERSION_MINOR >= 10 ? 3 : 2;
  if (format <= kNewestFormat) {
    return invalid(fmt::format("hwloc cannot read this XML of format {}.0: it is damaged", format));
  }
  return invalid(
      fmt::format("hwloc {} cannot read XML of format {}.0; export it with lstopo "
                  "--export-xml-flags v2, or use hwloc {}",
                  HWLOC_VERSION, format, format == 3 ? "2.10 or later" : "of a later release"));
}

Loaded load_xml(std::string_view text) {
  BINDD_ASSIGN(const HwlocXml xml, rewrite_for_hwloc(text));
  BINDD_ASSIGN(const Hwloc host, make_hwloc());
  const int size = static_cast<int>(xml.text.size()) + 1;
  if (hwloc_topology_set_xmlbuffer(host.get(), xml.text.c_str(), size) != 0 ||
      hwloc_topology_load(host.get()) != 0) {
    return why_unreadable(xml.format);
  }
  return read_topology(host.get());
}

// Refuses a synthetic description before hwloc spends minutes or gigabytes on building it.
Result<> check_size(const std::string& description) {
  double threads = 1;
  int levels = 0;
  int brackets = 0;
  bool in_indexes = false;
  for (size_t i = 0; i < description.size(); ++i) {
    const char letter = description[i];
    brackets += (letter == '(' || letter == '[') - (letter == ')' || letter == ']');
    levels += letter == '[';
    in_indexes = description.compare(i, 8, "indexes=") == 0 ||
                 (in_indexes && letter != ' ' && letter != ')');
    const auto before = static_cast<unsigned char>(i == 0 ? ' ' : description[i - 1]);
    if (letter < '0' || letter > '9' || std::isalnum(before) != 0) continue;
    const auto number = static_cast<double>(std::strtoull(&description[i], nullptr, 0));
    if (in_indexes && number > CpuSet::kLargestParsed) {
      return invalid(fmt::format("an index is at most {}", CpuSet::kLargestParsed));
    }
    if (brackets != 0) continue;
    threads *= number;
    ++levels;
  }
  if (threads > kMaxThreads) {
    return invalid(fmt::format("a host has at most {} threads", kMaxThreads));
  }
  if (levels <= kMaxTopologyDepth) return Done{};
  return invalid(fmt::format("a host has at most {} levels", kMaxTopologyDepth));
}

Loaded load_synthetic(const std::string& description) {
  BINDD_TRY(check_size(description));
  BINDD_ASSIGN(const Hwloc host, make_hwloc());
  if (hwloc_topology_set_synthetic(host.get(), description.c_str()) != 0 ||
      hwloc_topology_load(host.get()) != 0) {
    return invalid("not an hwloc synthetic description such as 'pack:2 l3:2 core:4 pu:2'");
  }
  return read_topology(host.get());
}

Result<Host> idle(Loaded loaded) {
  BINDD_ASSIGN(auto topology, std::move(loaded));
  return Host{std::move(topology), {}};
}

}  // namespace

Loaded discover_this_host(const std::optional<CpuSet>& only) {
  BINDD_ASSIGN(const Hwloc host, make_hwloc());
  // hwloc before 2.11 hides these nodes, and a GPU cannot allocate if cpuset.mems lacks them.
  const HwlocSetting gpu_memory("HWLOC_KEEP_NVIDIA_GPU_NUMA_NODES", "1");
  // Left to itself, hwloc hides what the caller's cpuset lacks, and visits each CPU to run CPUID.
  hwloc_topology_set_flags(
      host.get(), HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
  if (hwloc_topology_load(host.get()) != 0) {
    return errno_error(ErrorKind::kInvalid, "hwloc cannot discover this host");
  }
  if (only) {
    const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> kept(hwloc_bitmap_alloc(),
                                                                             hwloc_bitmap_free);
    for (const int cpu : *only) hwloc_bitmap_set(kept.get(), cpu);
    if (hwloc_topology_restrict(host.get(), kept.get(), HWLOC_RESTRICT_FLAG_ADAPT_IO) != 0) {
      return errno_error(ErrorKind::kInvalid,
                         fmt::format("hwloc cannot restrict this host to {}", name_cpus(*only)));
    }
  }
  return read_topology(host.get(), /*is_this_host=*/true);
}

Result<Host> load_host(std::string_view source) {
  source = trim(source);
  if (to_lower(source.substr(0, kSynthetic.size())) == kSynthetic) {
    const std::string description(trim(source.substr(kSynthetic.size())));
    return idle(load_synthetic(description)).context(quote(source));
  }
  if (source.find_first_not_of("NSXYCETnsxycet") == std::string_view::npos) {
    return parse_topology_string(source);
  }
  // A word that could be no path, and is no file, is a topology string with a mistake in it.
  const std::string path(source);
  if (path.find_first_of("/.") == std::string::npos && access(path.c_str(), F_OK) != 0) {
    return parse_topology_string(source);
  }
  BINDD_ASSIGN(std::string bytes, read_file(path));
  const std::string xml = decode_text(std::move(bytes));
  return idle(load_xml(xml)).context(printable(path));
}

}  // namespace bindd
