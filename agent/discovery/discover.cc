#include "agent/discovery/discover.h"

#include <cstdlib>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/discovery/hwloc_reader.h"

namespace bindd {
namespace {

using Hwloc = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using Loaded = Result<std::shared_ptr<const Topology>>;

constexpr std::string_view kSynthetic = "synthetic:";

// hwloc opens its plugins when a topology is made, and only the environment can stop it.
class PluginsLeftOut {
 public:
  explicit PluginsLeftOut(const char* names) : ours_(std::getenv(kVariable) == nullptr) {
    if (ours_) setenv(kVariable, names, 0);
  }
  PluginsLeftOut(const PluginsLeftOut&) = delete;
  PluginsLeftOut& operator=(const PluginsLeftOut&) = delete;
  ~PluginsLeftOut() {
    if (ours_) unsetenv(kVariable);
  }

 private:
  static constexpr const char* kVariable = "HWLOC_PLUGINS_BLACKLIST";
  bool ours_;
};

// These probe X displays, start OpenCL drivers and read the list of PCI vendors. That is slow and
// large, and hwloc's Linux backend finds the PCI devices without them.
Result<Hwloc> make_hwloc(bool reads_xml) {
  const PluginsLeftOut plugins(reads_xml ? "hwloc_gl,hwloc_opencl,hwloc_pci"
                                         : "hwloc_gl,hwloc_opencl,hwloc_pci,hwloc_xml_libxml");
  hwloc_topology_t host = nullptr;
  if (hwloc_topology_init(&host) != 0) return errno_error(ErrorKind::kInvalid, "hwloc");
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_L1CACHE, HWLOC_TYPE_FILTER_KEEP_NONE);
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_BRIDGE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_PCI_DEVICE, HWLOC_TYPE_FILTER_KEEP_ALL);
  hwloc_topology_set_type_filter(host, HWLOC_OBJ_OS_DEVICE, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  return Hwloc(host, hwloc_topology_destroy);
}

// The major version in <topology version="2.0">; format 1 has none.
Result<int> xml_format(std::string_view xml) {
  const size_t start = xml.find("<topology");
  if (start == std::string_view::npos)
    return invalid("not hwloc XML: it has no <topology> element");
  const std::string_view tag = xml.substr(start, xml.find('>', start) - start);
  const size_t digits = tag.find_first_of("0123456789", tag.find("version"));
  if (digits == std::string_view::npos) return 1;
  return std::atoi(std::string(tag.substr(digits, 4)).c_str());
}

Error why_unreadable(int format) {
  constexpr int kNewestFormat = HWLOC_VERSION_MAJOR > 2 || HWLOC_VERSION_MINOR >= 10 ? 3 : 2;
  if (format <= kNewestFormat) {
    return invalid(fmt::format(
        "hwloc cannot read this XML of format {}.0: it is damaged or cut short", format));
  }
  return invalid(
      fmt::format("hwloc {} cannot read XML of format {}.0; export it with lstopo "
                  "--export-xml-flags v2, or use hwloc {}",
                  HWLOC_VERSION, format, format == 3 ? "2.10 or later" : "of a later release"));
}

Loaded load_xml(std::string_view text) {
  std::string xml(trim(text));
  std::erase(xml, '\r');
  xml += '\n';
  BINDD_ASSIGN(const int format, xml_format(xml));
  BINDD_ASSIGN(const Hwloc host, make_hwloc(true));
  if (hwloc_topology_set_xmlbuffer(host.get(), xml.c_str(), static_cast<int>(xml.size()) + 1) !=
          0 ||
      hwloc_topology_load(host.get()) != 0) {
    return why_unreadable(format);
  }
  return read_topology(host.get());
}

// The product of the arities, found before hwloc spends minutes building too many.
bool has_too_many_threads(const std::string& description) {
  double threads = 1;
  int nesting = 0;
  for (size_t i = 0; i < description.size(); ++i) {
    const char letter = description[i];
    nesting += (letter == '(' || letter == '[') - (letter == ')' || letter == ']');
    const bool begins_number = i == 0 || description[i - 1] == ':' || description[i - 1] == ' ';
    if (nesting == 0 && begins_number && letter >= '0' && letter <= '9') {
      threads *= static_cast<double>(std::strtoull(&description[i], nullptr, 0));
    }
  }
  return threads > kMaxThreads;
}

Loaded load_synthetic(const std::string& description) {
  if (has_too_many_threads(description)) {
    return invalid(fmt::format("a host has at most {} threads", kMaxThreads));
  }
  BINDD_ASSIGN(const Hwloc host, make_hwloc(false));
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
  BINDD_ASSIGN(const Hwloc host, make_hwloc(false));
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
      return errno_error(ErrorKind::kInvalid, fmt::format("hwloc cannot keep to CPUs {}", *only));
    }
  }
  return read_topology(host.get());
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
  BINDD_ASSIGN(const std::string xml, read_text_file(path));
  return idle(load_xml(xml)).context(printable(path));
}

}  // namespace bindd
