// Users decide how often they connect, and how many processes their jobs have. So their connections
// and the watching of jobs share half of the agent's descriptors, and only root may go past that.
#pragma once

#include <cstddef>
#include <memory>

#include "agent/base/result.h"

namespace bindd {

// Counts one descriptor while it lives. Like the descriptors, the count is the whole process's.
class QuotaShare {
 public:
  QuotaShare() = default;  // counts none
  static QuotaShare take();

 private:
  struct GiveBack {
    void operator()(size_t* taken) const { --*taken; }
  };

  std::unique_ptr<size_t, GiveBack> taken_;
};

// kDenied once the shares have reached that half.
Result<> check_quota();

}  // namespace bindd
