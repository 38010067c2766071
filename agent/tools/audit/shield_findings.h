// Finds whatever keeps a shielded job from having its CPUs to itself.
#pragma once

#include <vector>

#include "agent/tools/audit/findings.h"

namespace bindd::cli {

// Shields whose partition is invalid, and the interrupts that reach the CPUs of valid shields.
std::vector<Finding> find_shield_faults(const std::vector<Holder>& holders,
                                        const Hierarchy& hierarchy);

}  // namespace bindd::cli
