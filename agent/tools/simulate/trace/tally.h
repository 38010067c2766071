// Counts what could not be used, by reason, and keeps the first case of each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace bindd {

class Tally {
 public:
  struct Entry {
    std::string reason;
    int64_t count = 0;
    int64_t first_line = 0;
    std::string first_detail;
  };

  // `reason` is one of a fixed few; what varies from case to case belongs in `detail`.
  void add(std::string_view reason, int64_t line, std::string_view detail = {}) {
    ++total_;
    const auto known = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Entry& entry) { return entry.reason == reason; });
    if (known != entries_.end()) {
      ++known->count;
    } else {
      entries_.push_back({std::string(reason), 1, line, std::string(detail)});
    }
  }

  int64_t total() const { return total_; }
  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  int64_t total_ = 0;
};

}  // namespace bindd
