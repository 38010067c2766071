// A host's status for people, from the answers of the Topology and Status methods.
#pragma once

#include <string>

#include "agent/api/json.h"
#include "agent/tools/status/host_map.h"

namespace bindd {

struct Screen {
  int columns = 80;
  bool colour = false;
  // Leave out a topology string of several lines, which would push the map off the screen.
  bool short_of_lines = false;
};

std::string status_text(const json::object& topology, const json::object& status,
                        const Marks& marks, const Screen& screen);
std::string status_svg(const json::object& topology, const json::object& status,
                       const Marks& marks);
// One binding, a key a line.
std::string grant_text(const json::object& grant, const Screen& screen);

// The map alone, with its legend.
std::string map_text(const HostMap& map, const Marks& marks, const Screen& screen);
// `text` in the colour of `mark`, if the screen has colours.
std::string marked(std::string_view text, int mark, const Screen& screen);

}  // namespace bindd
