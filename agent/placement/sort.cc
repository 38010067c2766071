#include "agent/placement/sort.h"

#include <algorithm>

namespace bindd {
namespace {

class Sorter {
 public:
  Sorter(std::span<const Domain> domains, std::string_view letters, const Bitmap& busy)
      : domains_(domains), letters_(letters), busy_(busy) {
    for (const char letter : letters) {
      levels_ |= bit(level_of(letter));
      named_[uppercase(letter) % named_.size()] = letter;
    }
    sorted_.reserve(domains.size());
  }

  std::vector<Domain> run() && {
    copy_sorted(0, 0);
    return std::move(sorted_);
  }

 private:
  // The outermost of a domain's letters that the sort names, in the sort's case; or 0.
  char deciding_letter(const Domain& domain) const {
    for (const char* letter = domain.letters.data(); *letter != 0; ++letter) {
      if (const char named = named_[*letter % named_.size()]; named != 0) return named;
    }
    return 0;
  }

  // Sorts the siblings that `letter` decides, among the places that they have.
  void sort_by(char letter, std::vector<int>& siblings) {
    places_.clear();
    keys_.clear();
    for (int& sibling : siblings) {
      if (deciding_letter(domains_[sibling]) != letter) continue;
      const uint64_t busy = busy_.count(threads_of(domains_[sibling]));
      places_.push_back(&sibling);
      // The index in the low half makes the sort stable.
      keys_.push_back((is_lowercase(letter) ? kMaxThreads - busy : busy) << 32 | sibling);
    }
    std::sort(keys_.begin(), keys_.end());
    for (size_t i = 0; i < keys_.size(); ++i) *places_[i] = static_cast<int>(keys_[i] & UINT32_MAX);
  }

  void copy_sorted(int index, int parent) {
    const Domain& domain = domains_[index];
    const int here = static_cast<int>(sorted_.size());
    const bool untouched = (domain.below & levels_) == 0;
    sorted_.insert(sorted_.end(), &domain, &domain + (untouched ? domain.size : 1));
    sorted_[here].up = here - parent;
    if (untouched) return;

    std::vector<int> children;
    unsigned levels = 0;
    for (int child = index + 1; child < index + domain.size; child += domains_[child].size) {
      children.push_back(child);
      levels |= domains_[child].levels;
    }
    for (const char letter : letters_) {
      if ((levels & bit(level_of(letter))) != 0) sort_by(letter, children);
    }
    for (const int child : children) copy_sorted(child, here);
  }

  std::span<const Domain> domains_;
  std::string_view letters_;
  const Bitmap& busy_;
  unsigned levels_ = 0;
  std::array<char, 32> named_{};  // by the place of a letter in the alphabet
  std::vector<int*> places_;
  std::vector<uint64_t> keys_;
  std::vector<Domain> sorted_;
};

}  // namespace

std::vector<Domain> sort_domains(std::span<const Domain> domains, std::string_view letters,
                                 const Bitmap& busy) {
  return Sorter(domains, letters, busy).run();
}

}  // namespace bindd
