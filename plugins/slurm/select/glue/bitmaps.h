// Owners for Slurm's bitmaps and lists, and conversions to bindd's sets.
#pragma once

#include <memory>
#include <vector>

#include "plugins/slurm/internals/records.h"

namespace bindd::slurm {

struct SlurmDeleter {
  void operator()(bitstr_t* bits) const { FREE_NULL_BITMAP(bits); }
  void operator()(bitstr_t** cores) const { free_core_array(&cores); }
  void operator()(list_t* list) const { list_destroy(list); }
  void operator()(list_itr_t* iterator) const { list_iterator_destroy(iterator); }
};
using OwnedBits = std::unique_ptr<bitstr_t, SlurmDeleter>;
using OwnedCoreArray = std::unique_ptr<bitstr_t*[], SlurmDeleter>;  // a bitmap for each node
using OwnedList = std::unique_ptr<list_t, SlurmDeleter>;

// Reads `count` bits from `first` on. Bit `first` becomes core 0.
inline CoreSet read_bits(bitstr_t* bits, int first, int count) {
  CoreSet set;
  for (bitoff_t bit = first; bit < first + count; ++bit) {
    bit = bit_ffs_from_bit(bits, bit);
    if (bit < 0 || bit >= first + count) break;
    set.insert(static_cast<int>(bit - first));
  }
  return set;
}

inline CoreSet read_bits(bitstr_t* bits) {
  return bits == nullptr ? CoreSet() : read_bits(bits, 0, static_cast<int>(bit_size(bits)));
}

template <typename Item>
std::vector<Item*> items_of(list_t* list) {
  std::vector<Item*> items;
  if (list == nullptr) return items;
  const std::unique_ptr<list_itr_t, SlurmDeleter> iterator(list_iterator_create(list));
  while (void* item = list_next(iterator.get())) items.push_back(static_cast<Item*>(item));
  return items;
}

}  // namespace bindd::slurm
