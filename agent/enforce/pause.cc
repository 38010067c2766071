#include "agent/enforce/pause.h"

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace bindd {
namespace {

// They take about a millisecond. A call for a job of a few processes makes fewer steps than this.
constexpr int64_t kStepsBetweenPauses = 64;
constexpr std::string_view kWalkIsPaused = "an earlier call is still at work on these processes";

struct PauseState {
  std::function<void()> serve_others;
  std::function<bool(GrantNumber)> concerns;
  std::set<pid_t> kept;
  int64_t steps = 0;
  bool is_paused = false;
};

PauseState pause_state;

}  // namespace

Error walk_is_paused() { return {ErrorKind::kUnreachable, std::string(kWalkIsPaused)}; }

Pauses::Pauses(std::function<void()> serve_others) {
  pause_state.serve_others = std::move(serve_others);
}

Pauses::~Pauses() {
  pause_state.serve_others = nullptr;
  pause_state.steps = 0;
}

Walk::Walk(std::function<bool(GrantNumber)> concerns)
    : is_outermost_(pause_state.serve_others && !pause_state.concerns) {
  if (is_outermost_) pause_state.concerns = std::move(concerns);
}

Walk::~Walk() {
  if (!is_outermost_) return;
  pause_state.concerns = nullptr;
  pause_state.kept.clear();
}

void count_step() {
  if (!pause_state.concerns || is_paused() || ++pause_state.steps % kStepsBetweenPauses != 0)
    return;
  pause_state.is_paused = true;
  pause_state.serve_others();
  pause_state.is_paused = false;
}

bool is_paused() { return pause_state.is_paused; }

bool has_paused() { return pause_state.steps >= kStepsBetweenPauses; }

bool is_paused_on(GrantNumber grant) { return is_paused() && pause_state.concerns(grant); }

Result<> check_not_paused_on(GrantNumber grant) {
  if (is_paused_on(grant)) return walk_is_paused();
  return Done{};
}

Result<> keep_for_walk(pid_t pid) {
  if (is_paused() && pause_state.kept.contains(pid)) return walk_is_paused();
  if (!is_paused() && pause_state.concerns) pause_state.kept.insert(pid);
  return Done{};
}

bool must_wait_for_walk(const Error& error) {
  return error.kind == ErrorKind::kUnreachable && error.message.ends_with(kWalkIsPaused);
}

}  // namespace bindd
