// Users decide how often they connect, and how many processes their jobs have. So connections and
// watches of jobs share a quota of half of the agent's descriptors. Only root may exceed the quota.
#pragma once

#include <cstddef>
#include <memory>

#include "agent/base/result.h"

namespace bindd {

// A share counts as one descriptor while it lives. There is one count for the whole process.
class QuotaShare {
 public:
  QuotaShare() = default;  // counts as no descriptor
  static QuotaShare take();

 private:
  struct GiveBack {
    void operator()(size_t* taken) const { --*taken; }
  };

  std::unique_ptr<size_t, GiveBack> taken_;
};

// Returns kDenied once the shares have used up the quota.
Result<> check_quota();

}  // namespace bindd
