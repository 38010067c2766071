// A set of kernel CPU numbers (or NUMA node numbers), of any size.
//
//   CpuSet free = *CpuSet::parse("0-7") - held;
//   for (int cpu : free) ...
#pragma once

#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/result.h"
#include "agent/base/text.h"

namespace bindd {

class CpuSet {
 public:
  class Iterator {
   public:
    Iterator() = default;  // the end
    explicit Iterator(const CpuSet* set) : set_(set), index_(set->base_ - 1) { skip_empty_words(); }
    int operator*() const { return index_ * 64 + std::countr_zero(bits_); }
    Iterator& operator++() {
      bits_ &= bits_ - 1;
      skip_empty_words();
      return *this;
    }
    bool operator==(const Iterator& other) const {
      return bits_ == other.bits_ && (bits_ == 0 || index_ == other.index_);
    }

   private:
    void skip_empty_words() {
      while (bits_ == 0 && ++index_ < set_->limit()) bits_ = set_->word(index_);
    }

    const CpuSet* set_ = nullptr;
    int index_ = 0;
    uint64_t bits_ = 0;  // what remains of that word
  };

  // Far above any kernel's numbers; it keeps a mistyped range from taking the machine's memory.
  static constexpr int kLargestParsed = (1 << 20) - 1;

  // "0-3,8", with stray blanks and in any order. Empty text is the empty set.
  static Result<CpuSet> parse(std::string_view list);
  static CpuSet range(int first, int last);
  // The words of a kernel mask, lowest CPU first.
  static CpuSet from_words(std::span<const uint64_t> words);

  void insert(int cpu) {
    if (!stores(cpu >> 6)) cover(cpu >> 6, cpu >> 6);
    words_[(cpu >> 6) - base_] |= uint64_t{1} << (cpu & 63);
  }
  void insert_range(int first, int last);
  void erase(int cpu);
  bool contains(int cpu) const { return (word(cpu >> 6) >> (cpu & 63) & 1) != 0; }
  bool contains(const CpuSet& other) const;
  bool intersects(const CpuSet& other) const;
  bool empty() const { return words_.empty(); }
  int size() const;

  // These three give -1 where there is none.
  int first() const { return next(-1); }
  int next(int after) const;
  int last() const;
  Iterator begin() const { return Iterator(this); }
  Iterator end() const { return {}; }

  CpuSet& operator|=(const CpuSet& other);
  CpuSet& operator&=(const CpuSet& other);
  CpuSet& operator-=(const CpuSet& other);
  bool operator==(const CpuSet& other) const;

  // The kernel's list form: "0-1,4".
  std::string to_string() const;
  // hwloc's mask form: "0x00000013", or "0x0".
  std::string to_mask() const;
  // A kernel mask, lowest CPU first. It lasts until the set next changes or moves.
  std::span<const uint64_t> words() const;

 private:
  int limit() const { return base_ + static_cast<int>(words_.size()); }
  bool stores(int index) const { return index >= base_ && index < limit(); }
  uint64_t word(int index) const { return stores(index) ? words_[index - base_] : 0; }
  void cover(int first_word, int last_word);
  void shrink();

  // The words from base_ on, of which the last is never zero. Leaving out those below keeps each of
  // a large host's many slots small; words() puts them back when a whole mask is wanted.
  mutable int base_ = 0;
  // Six hold both threads of a core on a host of several hundred, however they are numbered.
  mutable boost::container::small_vector<uint64_t, 6> words_;
};

inline CpuSet operator|(CpuSet left, const CpuSet& right) {
  left |= right;
  return left;
}
inline CpuSet operator&(CpuSet left, const CpuSet& right) {
  left &= right;
  return left;
}
inline CpuSet operator-(CpuSet left, const CpuSet& right) {
  left -= right;
  return left;
}

}  // namespace bindd

template <>
struct fmt::formatter<bindd::CpuSet> : formatter<std::string> {
  auto format(const bindd::CpuSet& cpus, format_context& context) const {
    return formatter<std::string>::format(cpus.to_string(), context);
  }
};
