// What standard output can show.
#pragma once

namespace bindd {

struct Screen {
  int columns = 80;
  int rows = 0;  // that a page must fit into; 0 where it may scroll
  bool colour = false;
  bool is_terminal = false;  // and one that can move its cursor

  // For pages that scroll, or for one that is drawn again and again.
  static Screen for_scrolling();
  static Screen for_frames();
};

}  // namespace bindd
