// srun's command line. Slurm shows a plugin none of its own options, so a few are read here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"

namespace bindd::slurm {

// One part of a step. Only a heterogeneous step has several.
struct SrunPart {
  int het_group = 0;
  // With --overlap or --external-launcher, Slurm counts no CPUs for it.
  bool overlaps = false;
  bool has_cpu_bind = false;

  bool operator==(const SrunPart&) const = default;
};

class SrunLine {
 public:
  // The words, each ended by a NUL, as in /proc/PID/cmdline.
  explicit SrunLine(std::string_view line);

  // srun reads each stretch between colons once for each of its het groups. This is the part that
  // it has just read, and `option_end` is getopt's optind: where in the stretch the program begins.
  SrunPart next(size_t option_end);
  // Before srun has read its options, a word of the program's own passes for one of them.
  bool may_name_units() const;

 private:
  std::vector<std::vector<std::string>> stretches_;
  size_t begun_ = 0;
  CpuSet groups_left_;
  bool overlaps_ = false;  // Slurm keeps this for the later parts
};

}  // namespace bindd::slurm
