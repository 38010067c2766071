// A host's status for people.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "agent/api/answers.h"
#include "agent/tools/status/host_map.h"

namespace bindd {

// What standard output can show.
struct Screen {
  int columns = 80;
  int rows = 0;  // that a page must fit into; 0 where it may scroll
  bool colour = false;
  bool is_terminal = false;  // and one that can move its cursor

  // A page that is drawn again and again must not scroll.
  static Screen present(bool is_redrawn = false);
};

std::string status_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                        const Screen& screen);
// What that page has below the map: the jobs, the waiters, the reservations and the warnings.
std::string lists_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                       const Screen& screen, size_t most_jobs = SIZE_MAX);
std::string status_svg(const HostDescription& host, const HostStatus& status, const Marks& marks);
// One binding, a key a line.
std::string grant_text(const Grant& grant, const Screen& screen);
// The stages of a decision, with the map after each that changes it.
std::string explanation_text(const HostDescription& host, std::span<const StageInfo> stages,
                             std::span<const CpuSet> slots, const Screen& screen);

// The map alone, with its legend.
std::string map_text(const HostMap& map, const Marks& marks, const Screen& screen);
// The same in few lines, with a character for each core.
std::string dense_map_text(const HostMap& map, const Marks& marks, const Screen& screen);
// `text` in the colour of `mark`, if the screen has colours.
std::string marked(std::string_view text, int mark, const Screen& screen);

}  // namespace bindd
