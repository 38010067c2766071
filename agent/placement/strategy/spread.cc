// -bstrategy spread. Each slot goes down the tree, always to the child with room that has the
// fewest of the job's threads, then the fewest busy ones, then the earliest. A tournament tree
// finds that child in logarithmic time however many siblings it has, and a child that is found to
// have no room is struck off for good.
#include <algorithm>

#include "agent/placement/strategy/picker.h"

namespace bindd {
namespace {

// The least of any range of keys.
class Tournament {
 public:
  static constexpr uint64_t kNone = UINT64_MAX;

  Tournament() = default;
  explicit Tournament(const std::vector<uint64_t>& keys) : size_(keys.size()), tree_(size_) {
    tree_.insert(tree_.end(), keys.begin(), keys.end());
    for (size_t i = size_ - 1; i > 0; --i) tree_[i] = std::min(tree_[2 * i], tree_[2 * i + 1]);
  }

  uint64_t get(int at) const { return tree_[size_ + at]; }
  void set(int at, uint64_t key) {
    size_t i = size_ + at;
    for (tree_[i] = key; i > 1; i /= 2) tree_[i / 2] = std::min(tree_[i], tree_[i ^ 1]);
  }
  uint64_t least(Range range) const {
    uint64_t best = kNone;
    for (size_t low = size_ + range.first, high = size_ + range.end; low < high;
         low /= 2, high /= 2) {
      if (low % 2 == 1) best = std::min(best, tree_[low++]);
      if (high % 2 == 1) best = std::min(best, tree_[--high]);
    }
    return best;
  }

 private:
  size_t size_ = 0;
  std::vector<uint64_t> tree_;
};

class SpreadPicker : public Picker {
 public:
  SpreadPicker(const Catalog& catalog, const CpuSet* zone, int slots)
      : catalog_(catalog), view_(catalog.view()), stock_(catalog, zone), single_(slots == 1) {
    seat_domains();
  }

  std::vector<int> pick(Range window, int count, int /*slots_left*/) override {
    if (single_) return scatter(window, count);
    std::vector<int> chosen = descend(0, window, count, Goal::kDeepest);
    for (const int offer : chosen) take(offer);
    return chosen;
  }

  void take(int offer) override {
    stock_.remove(offer);
    const uint64_t threads = view_.grantable().count(catalog_[offer].threads);
    for (int index = catalog_[offer].domain; index > 0; index -= view_.domains()[index].up) {
      const uint64_t key = keys_.get(seat_of_[index]);
      if (key != Tournament::kNone) keys_.set(seat_of_[index], key + (threads << 2 * kFieldBits));
    }
  }

 private:
  // A key is, from the top: the job's threads, the busy threads, the seat.
  static constexpr int kFieldBits = 20;

  enum class Goal { kDeepest, kFirstHome };

  // Domains are seated breadth first, so that siblings sit together.
  struct Seat {
    int domain;
    Range offers;
    Range children;
  };

  void seat_domains() {
    const auto domains = view_.domains();
    seat_of_.resize(domains.size());
    seats_.push_back({0, catalog_.below(0)});
    std::vector<uint64_t> keys;
    for (size_t seat = 0; seat < seats_.size(); ++seat) {
      const int index = seats_[seat].domain;
      const uint64_t busy = view_.busy().count(domains[index]);
      keys.push_back(busy << kFieldBits | seat);
      seat_of_[index] = static_cast<int>(seat);
      const int eldest = static_cast<int>(seats_.size());
      for (int child = index + 1; child < index + domains[index].size;
           child += domains[child].size) {
        const Range offers = catalog_.below(child);
        if (!offers.empty()) seats_.push_back({child, offers});
      }
      seats_[seat].children = {eldest, static_cast<int>(seats_.size())};
    }
    keys_ = Tournament(keys);
  }

  // A job's only slot goes down unit by unit, once -bwithin has had its way.
  std::vector<int> scatter(Range window, int count) {
    std::vector<int> chosen = descend(0, window, count, Goal::kFirstHome);
    if (chosen.empty()) return chosen;
    const Range home = catalog_.home_of(chosen.front());
    window = {std::max(window.first, home.first), std::min(window.end, home.end)};
    for (int& offer : chosen) {
      offer = descend(0, window, 1, Goal::kDeepest).front();
      take(offer);
    }
    return chosen;
  }

  // The `count` offers that a slot sent to this seat would get, or none.
  std::vector<int> descend(int at, Range window, int count, Goal goal) {
    const Seat& seat = seats_[at];
    const Range open{std::max(seat.offers.first, window.first),
                     std::min(seat.offers.end, window.end)};
    std::vector<int> packed = stock_.first(open, count);
    if (std::ssize(packed) < count) return {};
    const bool one_home = catalog_.share_a_home(seat.offers.first, seat.offers.end - 1);
    if (one_home && goal == Goal::kFirstHome) return packed;

    for (Range rivals = children_before(seat, window.end);
         keys_.least(rivals) != Tournament::kNone;) {
      const int best = static_cast<int>(keys_.least(rivals) % (1 << kFieldBits));
      std::vector<int> chosen = descend(best, window, count, goal);
      if (!chosen.empty()) return chosen;
      if (seats_[best].offers.end > window.end) {
        --rivals.end;  // a later window may close later
      } else {
        keys_.set(best, Tournament::kNone);
      }
    }
    return one_home ? packed : std::vector<int>();
  }

  Range children_before(const Seat& seat, int end) const {
    const auto last = std::partition_point(
        seats_.begin() + seat.children.first, seats_.begin() + seat.children.end,
        [&](const Seat& child) { return child.offers.first < end; });
    return {seat.children.first, static_cast<int>(last - seats_.begin())};
  }

  const Catalog& catalog_;
  const View& view_;
  Stock stock_;
  bool single_;
  std::vector<Seat> seats_;
  std::vector<int> seat_of_;  // by domain
  Tournament keys_;
};

}  // namespace

std::unique_ptr<Picker> make_spread_picker(const Catalog& catalog, const CpuSet* zone, int slots) {
  return std::make_unique<SpreadPicker>(catalog, zone, slots);
}

}  // namespace bindd
