// What keeps a shielded job from having its CPUs to itself.
#pragma once

#include <vector>

#include "agent/tools/audit/findings.h"

namespace bindd::cli {

// Shields that are no valid partition, and the interrupts that reach the CPUs of the other shields.
std::vector<Finding> find_shield_faults(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy);

}  // namespace bindd::cli
