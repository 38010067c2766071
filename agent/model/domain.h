// The tree as placement walks it. A chain of only children, such as the "YC" of a core with its own
// L2, has one set of threads and is one domain. A thread is not a domain, but the host always is.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "agent/model/request.h"

namespace bindd {

enum Level : uint8_t { kThread, kCore, kL2, kL3, kSocket, kNuma, kWholeHost };
inline constexpr int kLevelCount = kWholeHost + 1;

// The letter may be in either case.
constexpr Level level_of(char letter) {
  switch (letter & ~0x20) {
    case 'T':
      return kThread;
    case 'Y':
      return kL2;
    case 'X':
      return kL3;
    case 'S':
      return kSocket;
    case 'N':
      return kNuma;
    default:
      return kCore;
  }
}

constexpr bool is_lowercase(char letter) { return (letter & 0x20) != 0; }
constexpr char uppercase(char letter) { return static_cast<char>(letter & ~0x20); }
constexpr char lowercase(char letter) { return static_cast<char>(letter | 0x20); }

constexpr uint8_t bit(Level level) { return 1 << level; }
constexpr uint8_t bit(CoreKind kind) { return 1 << static_cast<int>(kind); }

// Domains lie in pre-order and refer to each other by distance. The type is trivial, so a sort can
// move a subtree as one block of bytes.
struct Domain {
  int first;  // The domain's threads are the positions [first, end).
  int end;
  uint64_t mask;                // those positions if they lie in one word of a bitmap, else 0
  int size;                     // the domains in its subtree, itself included
  int up;                       // the distance back to its parent; 0 for the whole host
  std::array<char, 6> letters;  // outermost first, ending in NUL
  uint8_t levels;               // a bit for each of its letters
  uint8_t below;                // a bit for each letter of its descendants
  uint8_t kinds;                // a bit for each kind of core in it
  bool layered;  // All its children are of one level, which encloses every deeper level.
  bool flat;     // All its children are cores, with the same levels.
  bool even;     // All its children are flat, and have the same `levels` and `below`.

  std::string_view name() const { return letters.data(); }
  bool is_core() const { return size == 1; }
};

}  // namespace bindd
