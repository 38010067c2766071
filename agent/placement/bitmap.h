// A bit for each thread position of one host. Units are ranges, so most questions are about ranges.
#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/model/topology.h"

namespace bindd {

// The half-open range [first, end).
struct Range {
  int first = 0;
  int end = 0;

  int size() const { return end - first; }
  bool empty() const { return end <= first; }
};

inline Range threads_of(const Domain& domain) { return {domain.first, domain.end}; }

class Bitmap {
 public:
  Bitmap() = default;
  // Sets the positions of `cpus`. CPUs that the host lacks are ignored.
  explicit Bitmap(const Topology& topology, const CpuSet& cpus = {})
      : words_((topology.thread_count() + 63) / 64) {
    for (const int cpu : cpus) {
      if (const int position = topology.position_of(cpu); position >= 0) set(position);
    }
  }

  bool test(unsigned position) const { return (words_[position / 64] >> position % 64 & 1) != 0; }
  void set(unsigned position) { words_[position / 64] |= uint64_t{1} << position % 64; }
  void reset(unsigned position) { words_[position / 64] &= ~(uint64_t{1} << position % 64); }

  // `range` must not be empty, here and below.
  void set(Range range) {
    any_word(range, [&](unsigned i, uint64_t mask) {
      words_[i] |= mask;
      return false;
    });
  }
  bool any(Range range) const {
    return any_word(range, [&](unsigned i, uint64_t mask) { return (words_[i] & mask) != 0; });
  }
  bool all(Range range) const {
    return !any_word(range, [&](unsigned i, uint64_t mask) { return (~words_[i] & mask) != 0; });
  }
  int count(Range range) const {
    int total = 0;
    any_word(range, [&](unsigned i, uint64_t mask) {
      total += std::popcount(words_[i] & mask);
      return false;
    });
    return total;
  }

  // Most domains are a core or a cache, and lie in one word.
  uint64_t word_of(const Domain& domain) const { return words_[domain.first >> 6]; }
  bool any(const Domain& domain) const {
    return domain.mask != 0 ? (word_of(domain) & domain.mask) != 0 : any(threads_of(domain));
  }
  bool all(const Domain& domain) const {
    return domain.mask != 0 ? (~word_of(domain) & domain.mask) == 0 : all(threads_of(domain));
  }
  int count(const Domain& domain) const {
    return domain.mask != 0 ? std::popcount(word_of(domain) & domain.mask)
                            : count(threads_of(domain));
  }

  Bitmap& operator|=(const Bitmap& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
  }
  Bitmap& operator-=(const Bitmap& other) {
    for (size_t i = 0; i < words_.size(); ++i) words_[i] &= ~other.words_[i];
    return *this;
  }

  CpuSet to_cpus(const Topology& topology) const {
    CpuSet cpus;
    for (size_t i = 0; i < words_.size(); ++i) {
      for (uint64_t bits = words_[i]; bits != 0; bits &= bits - 1) {
        cpus.insert(topology.cpu_order()[i * 64 + std::countr_zero(bits)]);
      }
    }
    return cpus;
  }

 private:
  // Calls `visit(index, mask)` for each word of the range, until it returns true.
  template <typename Visit>
  static bool any_word(Range range, Visit visit) {
    constexpr uint64_t kOnes = ~uint64_t{0};
    const unsigned first = range.first;
    const unsigned last = range.end - 1;
    uint64_t mask = kOnes << first % 64;
    for (unsigned i = first / 64; i < last / 64; ++i, mask = kOnes) {
      if (visit(i, mask)) return true;
    }
    return visit(last / 64, mask & kOnes >> (63 - last % 64));
  }

  std::vector<uint64_t> words_;
};

}  // namespace bindd
