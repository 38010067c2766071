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
    Iterator() = default;  // the end iterator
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
    uint64_t bits_ = 0;  // the bits of word index_ that are still to visit
  };

  // This limit is far above any kernel's. It keeps a mistyped range from exhausting memory.
  static constexpr int kLargestParsed = (1 << 20) - 1;

  // Reads "0-3,8". Blanks are ignored, and the order is free. Empty text is the empty set.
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

  // These three return -1 if there is no such CPU.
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
  void append_to(std::string& text) const;
  // hwloc's mask form: "0x00000013", or "0x0".
  std::string to_mask() const;
  // A kernel mask, lowest CPU first. The span is valid until the set changes or moves.
  std::span<const uint64_t> words() const;

 private:
  int limit() const { return base_ + static_cast<int>(words_.size()); }
  bool stores(int index) const { return index >= base_ && index < limit(); }
  uint64_t word(int index) const { return stores(index) ? words_[index - base_] : 0; }
  void cover(int first_word, int last_word);
  void shrink();

  // words_ starts at word base_, and its last word is never zero. Omitting the lower words keeps
  // the many slots of a large host small. words() restores them when a whole mask is needed.
  mutable int base_ = 0;
  // Six words hold both threads of a core on a host of several hundred CPUs, in any numbering.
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

// For a message: "CPU 3" or "CPUs 0-3,8". A long list is cut short.
std::string name_cpus(const CpuSet& cpus);
// "CPU 3 is offline" or "CPUs 0-3 are offline"
std::string cpus_are(const CpuSet& cpus, std::string_view state);

}  // namespace bindd

template <>
struct fmt::formatter<bindd::CpuSet> : formatter<std::string> {
  auto format(const bindd::CpuSet& cpus, format_context& context) const {
    return formatter<std::string>::format(cpus.to_string(), context);
  }
};
