// Reads a host from its topology string.
#include "agent/base/text.h"
#include "agent/model/topology.h"

namespace bindd {
namespace {

class StringReader {
 public:
  Result<Host> read(std::string_view text) {
    if (text.empty()) return invalid("the topology string is empty");
    for (const char letter : text) {
      ++column_;
      BINDD_TRY(read_letter(letter));
      if (threads_ > kMaxThreads) return too_many_threads();
    }
    BINDD_TRY(close_down_to(0));
    if (threads_ > kMaxThreads) return too_many_threads();
    return finish();
  }

 private:
  struct Open {
    size_t unit;
    size_t depth;
    size_t column;
    bool held;
  };
  static constexpr size_t kCoreDepth = 4;

  static Error too_many_threads() {
    return invalid(fmt::format("a host has at most {} threads", kMaxThreads));
  }

  Result<> read_letter(char letter) {
    const char name = uppercase(letter);
    if (std::string_view("NSXYCET").find(name) == std::string_view::npos) {
      return invalid(
          fmt::format("{} at letter {} of the topology string is not one of N S X Y C E T",
                      quote({&letter, 1}), column_));
    }
    if (name != 'T') return open(letter);
    if (open_.empty() || open_.back().depth != kCoreDepth) {
      return invalid(
          fmt::format("the thread at letter {} of the topology string has no core", column_));
    }
    add_thread(is_lowercase(letter) || open_.back().held);
    return Done{};
  }

  // Containers nest in the order in which their letters first appear.
  size_t depth_of(char name) {
    if (level_of(name) == kCore) return kCoreDepth;
    if (nesting_.find(name) == std::string::npos) nesting_ += name;
    return nesting_.find(name);
  }

  Result<> open(char letter) {
    const size_t depth = depth_of(uppercase(letter));
    BINDD_TRY(close_down_to(depth));
    const bool held = is_lowercase(letter) || (!open_.empty() && open_.back().held);
    open_.push_back({blueprint_.units.size(), depth, column_, held});
    blueprint_.units.push_back({uppercase(letter), -1, threads_, threads_});
    return Done{};
  }

  Result<> close_down_to(size_t depth) {
    for (; !open_.empty() && open_.back().depth >= depth; open_.pop_back()) {
      Topology::Node& unit = blueprint_.units[open_.back().unit];
      if (unit.first == threads_ && open_.back().depth != kCoreDepth) {
        return invalid(fmt::format("the {} at letter {} of the topology string has no core",
                                   unit.letter, open_.back().column));
      }
      if (unit.first == threads_) add_thread(open_.back().held);
      unit.end = threads_;
    }
    return Done{};
  }

  void add_thread(bool held) {
    if (held) held_.insert(threads_);
    blueprint_.cpu_order.push_back(threads_++);
  }

  // Each N is a memory node, numbered from 0. A host without one still has memory.
  Host finish() {
    std::vector<MemoryNode>& memory = blueprint_.memory;
    const auto add_memory = [&](int first, int end) {
      memory.push_back({static_cast<int>(memory.size()), CpuSet::range(first, end - 1), 0, "DRAM"});
    };
    for (const Topology::Node& unit : blueprint_.units) {
      if (unit.letter == 'N') add_memory(unit.first, unit.end);
    }
    if (memory.empty()) add_memory(0, threads_);
    return {std::make_shared<const Topology>(std::move(blueprint_)), std::move(held_)};
  }

  Topology::Blueprint blueprint_;
  CpuSet held_;
  std::vector<Open> open_;
  std::string nesting_;
  int threads_ = 0;
  size_t column_ = 0;
};

}  // namespace

Result<Host> parse_topology_string(std::string_view text) {
  return StringReader().read(trim(text));
}

}  // namespace bindd
