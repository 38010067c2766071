#include "agent/placement/view/sort.h"

#include <algorithm>

namespace bindd {
namespace {

class Sorter {
 public:
  Sorter(std::span<const Domain> domains, std::string_view letters, const Bitmap& busy)
      : domains_(domains), letters_(letters), busy_(busy) {
    for (const char letter : letters) {
      levels_ |= bit(level_of(letter));
      named_[place_in_alphabet(letter)] = letter;
    }
  }

  void run(Domain* out) { copy_sorted(0, out, 0); }

 private:
  struct Sibling {
    int index;
    char letter;  // that decides its place, or 0
  };

  static unsigned place_in_alphabet(char letter) { return letter & 31; }

  // The outermost of a domain's letters that the sort names, in the sort's case; or 0.
  char deciding_letter(const Domain& domain) const {
    for (const char* letter = domain.letters.data(); *letter != 0; ++letter) {
      if (const char named = named_[place_in_alphabet(*letter)]; named != 0) return named;
    }
    return 0;
  }

  // Sorts the siblings that `letter` decides, among the places that they have.
  void sort_by(char letter, std::span<Sibling> siblings) {
    keys_.clear();
    keys_.reserve(siblings.size());
    for (const Sibling& sibling : siblings) {
      if (sibling.letter != letter) continue;
      const uint64_t busy = busy_.count(domains_[sibling.index]);
      // The index in the low half makes the sort stable.
      keys_.push_back((is_lowercase(letter) ? kMaxThreads - busy : busy) << 32 | sibling.index);
    }
    std::sort(keys_.begin(), keys_.end());
    auto key = keys_.begin();
    for (Sibling& sibling : siblings) {
      if (sibling.letter == letter) sibling.index = static_cast<int>(*key++ & UINT32_MAX);
    }
  }

  std::vector<Sibling> sorted_children(int index) {
    std::vector<Sibling> children;
    children.reserve(std::min(domains_[index].size, 64));
    unsigned deciding = 0;
    const int end = index + domains_[index].size;
    for (int child = index + 1; child < end; child += domains_[child].size) {
      children.push_back({child, deciding_letter(domains_[child])});
      deciding |= 1U << place_in_alphabet(children.back().letter);
    }
    for (const char letter : letters_) {
      if ((deciding >> place_in_alphabet(letter) & 1) != 0) sort_by(letter, children);
    }
    return children;
  }

  // Writes the subtree at `index` to `out`, which lies `up` after its parent.
  void copy_sorted(int index, Domain* out, int up) {
    const Domain& domain = domains_[index];
    if ((domain.below & levels_) == 0) {
      std::copy_n(&domain, domain.size, out);
    } else {
      *out = domain;
      for (int offset = 1; const Sibling& child : sorted_children(index)) {
        copy_sorted(child.index, out + offset, offset);
        offset += domains_[child.index].size;
      }
    }
    out->up = up;
  }

  std::span<const Domain> domains_;
  std::string_view letters_;
  const Bitmap& busy_;
  unsigned levels_ = 0;
  std::array<char, 32> named_{};  // by the place of a letter in the alphabet
  std::vector<uint64_t> keys_;
};

}  // namespace

SortedDomains sort_domains(std::span<const Domain> domains, std::string_view letters,
                           const Bitmap& busy) {
  auto sorted = std::make_unique_for_overwrite<Domain[]>(domains.size());
  Sorter(domains, letters, busy).run(sorted.get());
  return sorted;
}

}  // namespace bindd
