#include "agent/model/cpu_set.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <functional>
#include <utility>

#include "agent/base/layout.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr uint64_t kAllBits = ~uint64_t{0};

// Adds "3", "0-7" or "0-7:2" to `cpus`. Strides go CPU by CPU, so a list has only so many `steps`.
Result<> parse_piece(std::string_view whole, CpuSet& cpus, int64_t& steps) {
  const std::string_view piece = whole.substr(0, whole.find(':'));
  const size_t dash = piece.find('-');
  const auto first = parse_integer(piece.substr(0, dash), 0, CpuSet::kLargestParsed);
  const auto last = dash == std::string_view::npos
                        ? first
                        : parse_integer(piece.substr(dash + 1), 0, CpuSet::kLargestParsed);
  if (!first || !last) {
    return invalid(fmt::format("{} is not a CPU number from 0 to {} or a range such as 0-3",
                               quote(whole), CpuSet::kLargestParsed));
  }
  if (*first > *last) return invalid(fmt::format("the range {} runs backwards", quote(piece)));
  if (piece.size() == whole.size()) {
    cpus.insert_range(static_cast<int>(*first), static_cast<int>(*last));
    return Done{};
  }
  const auto stride = parse_integer(whole.substr(piece.size() + 1), 1, CpuSet::kLargestParsed);
  if (!stride || dash == std::string_view::npos) {
    return invalid(fmt::format("{} is not a range with a stride, such as 0-7:2", quote(whole)));
  }
  steps -= (*last - *first) / *stride;
  if (steps < 0)
    return invalid(
        fmt::format("the ranges with strides name more than {} CPUs", CpuSet::kLargestParsed));
  for (int64_t cpu = *first; cpu <= *last; cpu += *stride) cpus.insert(static_cast<int>(cpu));
  return Done{};
}

}  // namespace

Result<CpuSet> CpuSet::parse(std::string_view list) {
  CpuSet cpus;
  list = trim(list);
  if (list.empty()) return cpus;
  int64_t steps = kLargestParsed;
  for (size_t start = 0, end = 0; end < list.size(); start = end + 1) {
    end = std::min(list.find(',', start), list.size());
    const std::string_view piece = trim(list.substr(start, end - start));
    if (piece.empty()) return invalid(fmt::format("{} has a comma too many", quote(list)));
    BINDD_TRY(parse_piece(piece, cpus, steps));
  }
  return cpus;
}

CpuSet CpuSet::range(int first, int last) {
  CpuSet cpus;
  cpus.insert_range(first, last);
  return cpus;
}

CpuSet CpuSet::from_words(std::span<const uint64_t> words) {
  CpuSet cpus;
  cpus.words_.assign(words.begin(), words.end());
  cpus.shrink();
  return cpus;
}

void CpuSet::cover(int first_word, int last_word) {
  if (empty()) base_ = first_word;
  if (first_word < base_)
    words_.insert(words_.begin(), std::exchange(base_, first_word) - first_word, 0);
  while (last_word >= limit()) words_.push_back(0);
}

void CpuSet::shrink() {
  const auto last = std::find_if(words_.rbegin(), words_.rend(), std::identity());
  words_.erase(last.base(), words_.end());
}

void CpuSet::insert_range(int first, int last) {
  if (first > last) return;
  if (!stores(first / 64) || !stores(last / 64)) cover(first / 64, last / 64);
  uint64_t bits = kAllBits << (first % 64);
  for (int index = first / 64; index < last / 64; ++index) {
    words_[index - base_] |= std::exchange(bits, kAllBits);
  }
  words_[last / 64 - base_] |= bits & (kAllBits >> (63 - last % 64));
}

void CpuSet::erase(int cpu) {
  if (!contains(cpu)) return;
  words_[cpu / 64 - base_] &= ~(uint64_t{1} << (cpu % 64));
  shrink();
}

bool CpuSet::contains(const CpuSet& other) const {
  for (int index = other.base_; index < other.limit(); ++index) {
    if ((other.word(index) & ~word(index)) != 0) return false;
  }
  return true;
}

bool CpuSet::intersects(const CpuSet& other) const {
  const int end = std::min(limit(), other.limit());
  for (int index = std::max(base_, other.base_); index < end; ++index) {
    if ((word(index) & other.word(index)) != 0) return true;
  }
  return false;
}

int CpuSet::size() const {
  int count = 0;
  for (const uint64_t bits : words_) count += std::popcount(bits);
  return count;
}

int CpuSet::next(int after) const {
  const int from = std::max(after + 1, base_ * 64);
  uint64_t wanted = kAllBits << (from % 64);
  for (int index = from / 64; index < limit(); ++index) {
    const uint64_t bits = words_[index - base_] & std::exchange(wanted, kAllBits);
    if (bits != 0) return index * 64 + std::countr_zero(bits);
  }
  return -1;
}

int CpuSet::last() const {
  return empty() ? -1 : limit() * 64 - 1 - std::countl_zero(word(limit() - 1));
}

CpuSet& CpuSet::operator|=(const CpuSet& other) {
  if (other.empty()) return *this;
  if (empty()) return *this = other;
  cover(other.base_, other.limit() - 1);
  uint64_t* own = &words_[other.base_ - base_];
  for (const uint64_t bits : other.words_) *own++ |= bits;
  return *this;
}

CpuSet& CpuSet::operator&=(const CpuSet& other) {
  for (int index = base_; index < limit(); ++index) words_[index - base_] &= other.word(index);
  shrink();
  return *this;
}

CpuSet& CpuSet::operator-=(const CpuSet& other) {
  const int end = std::min(limit(), other.limit());
  if (const int first = std::max(base_, other.base_); first < end) {
    uint64_t* own = &words_[first - base_];
    for (const uint64_t bits : std::span(&other.words_[first - other.base_], end - first))
      *own++ &= ~bits;
  }
  shrink();
  return *this;
}

bool CpuSet::operator==(const CpuSet& other) const {
  return contains(other) && other.contains(*this);
}

std::string CpuSet::to_string() const {
  std::string text;
  append_to(text);
  return text;
}

void CpuSet::append_to(std::string& text) const {
  const auto add = [&](int number, char after) {
    std::array<char, 12> digits;
    char* const end = std::to_chars(digits.begin(), digits.end() - 1, number).ptr;
    *end = after;
    text.append(digits.data(), end + 1 - digits.data());
  };
  for (Iterator cpu = begin(); cpu != end();) {
    const int low = *cpu;
    int high = low;
    for (++cpu; cpu != end() && *cpu == high + 1; ++cpu) ++high;
    if (low < high) add(low, '-');
    add(high, ',');
  }
  if (!empty()) text.pop_back();
}

std::string CpuSet::to_mask() const {
  if (empty()) return "0x0";
  std::string text;
  for (int group = last() / 32; group >= 0; --group) {
    const auto bits = static_cast<uint32_t>(word(group / 2) >> (group % 2 * 32));
    // hwloc writes nothing for an empty group, unless it is the lowest.
    if (bits != 0) {
      text += fmt::format("{:#010x}", bits);
    } else if (group == 0) {
      text += "0x0";
    }
    if (group > 0) text += ',';
  }
  return text;
}

std::span<const uint64_t> CpuSet::words() const {
  if (!empty()) words_.insert(words_.begin(), std::exchange(base_, 0), 0);
  return {words_.data(), words_.size()};
}

std::string name_cpus(const CpuSet& cpus) {
  constexpr size_t kLongest = 120;
  std::string list = cpus.to_string();
  if (list.size() > kLongest) {
    list =
        fmt::format("{},... ({} in all)", list.substr(0, list.rfind(',', kLongest)), cpus.size());
  }
  return cpus.empty() ? "no CPUs"
                      : fmt::format("{} {}", by_count(cpus.size(), "CPU", "CPUs"), list);
}

std::string cpus_are(const CpuSet& cpus, std::string_view state) {
  return fmt::format("{} {} {}", name_cpus(cpus), by_count(cpus.size(), "is", "are"), state);
}

}  // namespace bindd
