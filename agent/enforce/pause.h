// A walk over the processes of a large job can take a second, and must succeed or fail as a whole.
// So a walk is not cut into slices. It pauses where it stands, and the agent serves root meanwhile.
//
// Whatever runs during a pause must leave the walk's grants and processes alone. A call that needs
// one of them gets the error of check_not_paused_on(), and is made again after the walk.
//
// There is one thread and at most one paused walk, so this state is the whole process's.
#pragma once

#include <sys/types.h>

#include <functional>

#include "agent/base/result.h"
#include "agent/model/enforcement.h"

namespace bindd {

// While this object lives, walks pause after every few steps to call `serve_others`.
class Pauses {
 public:
  explicit Pauses(std::function<void()> serve_others);
  Pauses(const Pauses&) = delete;
  Pauses& operator=(const Pauses&) = delete;
  ~Pauses();
};

// Marks work that may pause. Its caller must rely on no grant but those that the walk `concerns`.
// A nested walk is part of the outer walk, and a walk that runs during a pause never pauses.
class Walk {
 public:
  explicit Walk(std::function<bool(GrantNumber)> concerns);
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk();

 private:
  bool is_outermost_;
};

// A step reads or changes one process or thread. A walk may pause here.
void count_step();

bool is_paused();
// Whether a walk has paused since the present Pauses object was made.
bool has_paused();
bool is_paused_on(GrantNumber grant);
Result<> check_not_paused_on(GrantNumber grant);
// Claims a process that is being attached for the present walk. Fails if a paused walk has it.
Result<> keep_for_walk(pid_t pid);
// The error of the two functions above.
Error walk_is_paused();
bool must_wait_for_walk(const Error& error);

}  // namespace bindd
