// Parses srun's command line, because Slurm shows a plugin none of srun's own options.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd::slurm {

// One part of a step. Only a heterogeneous step has several.
struct SrunPart {
  int het_group = 0;
  // With --overlap or --external-launcher, Slurm counts no CPUs for this part.
  bool overlaps = false;
  bool has_cpu_bind = false;

  bool operator==(const SrunPart&) const = default;
};

class SrunLine {
 public:
  // `line` has words that each end in a NUL, as in /proc/PID/cmdline.
  explicit SrunLine(std::string_view line);

  // srun reads each stretch between colons once for each of the stretch's het groups. This returns
  // the part that srun has just read. `option_end` is getopt's optind, where the program begins.
  SrunPart next(size_t option_end);
  // This is only a guess: until srun has read its options, the program's words look like options.
  bool may_name_units() const;

 private:
  std::vector<std::vector<std::string>> stretches_;
  size_t begun_ = 0;
  CpuSet groups_left_;
  bool overlaps_ = false;  // Slurm keeps --overlap for the later parts.
};

}  // namespace bindd::slurm
