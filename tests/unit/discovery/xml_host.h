// Writes small hosts as hwloc XML.
#pragma once

#include <string>
#include <vector>

#include "agent/base/text.h"
#include "agent/model/cpu_set.h"

namespace bindd {

// A socket is a list of groups, and a group is some single-thread cores with what is local to them.
struct XmlGroup {
  struct Memory {
    int id;
    uint64_t bytes = 1 << 30;
    std::string subtype;
  };
  struct Pci {
    std::string address;
    std::string class_and_vendor;  // "0302 [10de"
    std::string names;             // with blanks between them
    int os_type = 0;               // as hwloc numbers them; an mlx5 is always of OpenFabrics
  };

  CpuSet cpus;
  std::vector<Memory> memory;
  std::vector<Pci> devices;
};
using XmlSocket = std::vector<XmlGroup>;

class XmlWriter {
 public:
  // `after` follows the tree: distances, or kinds of CPU.
  std::string host(const std::vector<XmlSocket>& sockets, std::string_view after = "") {
    Sets all;
    std::string inside;
    for (const XmlSocket& socket : sockets) {
      Sets sets;
      std::string groups;
      for (const XmlGroup& part : socket) groups += group(part, sets);
      inside += object("Package", sets, "", groups);
      all.cpus |= sets.cpus;
      all.nodes |= sets.nodes;
    }
    return fmt::format(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<topology version=\"2.0\">\n{}{}</topology>\n",
        object("Machine", all, "", inside), after);
  }

 private:
  struct Sets {
    CpuSet cpus;
    CpuSet nodes;
  };

  static std::string attribute(std::string_view name, const auto& value) {
    return fmt::format(R"( {}="{}")", name, value);
  }

  std::string object(std::string_view type, const Sets& sets, std::string attributes,
                     std::string_view inside = "") {
    for (const char* prefix : {"", "complete_"}) {
      if (sets.cpus.empty()) break;
      attributes += attribute(fmt::format("{}cpuset", prefix), sets.cpus.to_mask()) +
                    attribute(fmt::format("{}nodeset", prefix), sets.nodes.to_mask());
    }
    return fmt::format("<object{}{}{}>\n{}</object>\n", attribute("type", type),
                       attribute("gp_index", ++objects_), attributes, inside);
  }

  std::string group(const XmlGroup& group, Sets& socket) {
    Sets sets{group.cpus};
    std::string inside;
    for (const auto& [id, bytes, subtype] : group.memory) {
      sets.nodes.insert(id);
      inside += object("NUMANode", {group.cpus, CpuSet::range(id, id)},
                       attribute("os_index", id) + attribute("local_memory", bytes) +
                           (subtype.empty() ? "" : attribute("subtype", subtype)));
    }
    for (const int cpu : group.cpus) {
      const Sets one{CpuSet::range(cpu, cpu), sets.nodes};
      inside += object("Core", one, "", object("PU", one, attribute("os_index", cpu)));
    }
    for (const auto& [address, kind, names, os_type] : group.devices) {
      std::string named;
      for (const std::string_view name : split(names, ' ')) {
        if (name.empty()) continue;
        named += object("OSDev", {},
                        attribute("name", name) +
                            attribute("osdev_type", name.starts_with("mlx5") ? 3 : os_type));
      }
      inside += object(
          "PCIDev", {},
          attribute("pci_busid", address) + attribute("pci_type", kind + ":0001] [0000:0000] 00"),
          named);
    }
    socket.cpus |= sets.cpus;
    socket.nodes |= sets.nodes;
    return object("Group", sets, attribute("kind", 1001), inside);
  }

  int objects_ = 0;
};

}  // namespace bindd
