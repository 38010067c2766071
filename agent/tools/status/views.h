// A host's status for people.
#pragma once

#include <string>

#include "agent/api/answers.h"
#include "agent/tools/status/host_map.h"

namespace bindd {

struct Screen {
  int columns = 80;
  bool colour = false;
  // Leave out a topology string of several lines, which would push the map off the screen.
  bool short_of_lines = false;
};

std::string status_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                        const Screen& screen);
std::string status_svg(const HostDescription& host, const HostStatus& status, const Marks& marks);
// One binding, a key a line.
std::string grant_text(const Grant& grant, const Screen& screen);

// The map alone, with its legend.
std::string map_text(const HostMap& map, const Marks& marks, const Screen& screen);
// `text` in the colour of `mark`, if the screen has colours.
std::string marked(std::string_view text, int mark, const Screen& screen);

}  // namespace bindd
