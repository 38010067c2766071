// The structures and functions of slurmctld, for C++. Use them only if is_built_for_this_slurm().
// Include this header last: Slurm defines macros with common names, such as MIN and xfree.
#pragma once

// Slurm's headers include these headers, which must not see the macro below.
#include <math.h>
#include <stdlib.h>

extern "C" {
#include <config.h>
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wpragmas"
#pragma GCC diagnostic ignored "-Wkeyword-macro"
#define operator operator_  // One of Slurm's structures has a member of this name.
#pragma GCC diagnostic pop
#include <src/slurmctld/slurmctld.h>
#undef operator
#include <src/common/core_array.h>
#include <src/interfaces/gres.h>
#include <src/interfaces/select.h>
}
