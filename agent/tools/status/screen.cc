#include "agent/tools/status/screen.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "agent/base/environment.h"

namespace bindd {

Screen Screen::for_frames() {
  constexpr int kNarrowest = 40;
  Screen screen{.is_terminal = isatty(STDOUT_FILENO) == 1 && environment("TERM") != "dumb"};
  screen.colour = screen.is_terminal && environment("NO_COLOR").empty();
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return screen;
  if (size.ws_col > 0) screen.columns = std::max<int>(size.ws_col, kNarrowest);
  // The cursor rests on the last row.
  if (screen.is_terminal && size.ws_row > 2) screen.rows = size.ws_row - 1;
  return screen;
}

Screen Screen::for_scrolling() {
  Screen screen = for_frames();
  screen.rows = 0;
  return screen;
}

}  // namespace bindd
