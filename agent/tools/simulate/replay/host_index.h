// Summarises groups of hosts, and groups of groups. A search for the first host with room can then
// skip a whole group that has no room.
#pragma once

#include <algorithm>
#include <bit>
#include <vector>

namespace bindd {

class HostIndex {
 public:
  explicit HostIndex(int hosts)
      : leaves_(std::bit_ceil(static_cast<size_t>(hosts))), most_(2 * leaves_, 0) {}

  void set_room(int host, int room) {
    size_t group = leaves_ + host;
    most_[group] = room;
    while ((group /= 2) > 0) most_[group] = std::max(most_[2 * group], most_[2 * group + 1]);
  }

  // The first host from `from` on with room for `need`, or -1. `need` must be positive.
  int first_with_room(int need, int from = 0) const {
    size_t group = leaves_ + from;
    if (most_[1] < need || group >= most_.size()) return -1;
    while (most_[group] < need) {
      while (group % 2 == 1) group /= 2;
      if (group++ == 0) return -1;
    }
    while (group < leaves_) group = most_[2 * group] >= need ? 2 * group : 2 * group + 1;
    return static_cast<int>(group - leaves_);
  }

 private:
  size_t leaves_;
  // The most room in each group. Group g has the halves 2g and 2g + 1; the leaves are hosts.
  std::vector<int> most_;
};

}  // namespace bindd
