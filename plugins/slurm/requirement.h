// What bindd.lua put in a job's Extra, and the races that the job has lost since:
//
//   bindd_X>=2&(bindd_name!=n3|bindd_time>1766734567|bindd_lost=1)
//
// A loss keeps the job from that node until the node publishes again. No node has the key
// bindd_lost, which only carries the count.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/answers.h"

namespace bindd::slurm {

class Requirement {
 public:
  explicit Requirement(std::string_view extra = "");

  // Whether Slurm would not have sent the job here, had it known this.
  bool is_unmet_by(const Counts& available) const;
  int lost_races() const { return lost_races_; }
  // The job's next Extra.
  std::string after_losing_on(std::string_view node, int64_t seconds) const;

 private:
  std::string terms_;
  std::vector<std::string> losses_;
  int lost_races_ = 0;
};

}  // namespace bindd::slurm
