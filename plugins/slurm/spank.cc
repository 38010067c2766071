// The SPANK entry points: which of Slurm's callbacks does what, and which of them may fail.
#include <slurm/slurm.h>
#include <unistd.h>

#include <array>
#include <exception>
#include <optional>
#include <utility>

#include "plugins/slurm/cgroups.h"
#include "plugins/slurm/job.h"
#include "plugins/slurm/settings.h"
#include "plugins/slurm/spank_api.h"
#include "plugins/slurm/step.h"
#include "plugins/slurm/submission.h"
#include "plugins/slurm/suspension.h"

namespace bindd::slurm {
namespace {

// `bindctl doctor` looks for these words in the file.
constexpr auto kBuiltFor = [] {
  auto text = std::to_array("spank_bindd is built for Slurm YY.MM");
  const auto write = [&](size_t at, int number) {
    text[at] = static_cast<char>('0' + number / 10);
    text[at + 1] = static_cast<char>('0' + number % 10);
  };
  write(text.size() - sizeof "YY.MM", SLURM_VERSION_MAJOR(SLURM_VERSION_NUMBER));
  write(text.size() - sizeof "MM", SLURM_VERSION_MINOR(SLURM_VERSION_NUMBER));
  return text;
}();

// Set in the daemon of every step but the extern one.
std::optional<Step> step;
// Set in that one. No destructor may wait for the watch's thread in a child that Slurm forks.
pid_t extern_daemon = 0;
SuspensionWatch* suspension_watch = nullptr;

// Runs a callback's work and logs what goes wrong. No exception may reach Slurm's C.
template <typename Work>
int may_fail(const Work& work) noexcept {
  try {
    const Result<> outcome = work();
    if (outcome) return SLURM_SUCCESS;
    log_error(outcome.error().message);
  } catch (const std::exception& exception) {
    slurm_error("bindd: %s", exception.what());
  }
  return SLURM_ERROR;
}

// For the callbacks whose failure would drain the node.
template <typename Work>
int never_fails(const Work& work) noexcept {
  may_fail(work);
  return SLURM_SUCCESS;
}

bool is_submitting() {
  return spank_context() == S_CTX_LOCAL || spank_context() == S_CTX_ALLOCATOR;
}

bool is_extern_step(spank_t spank) {
  return item<uint32_t>(spank, S_JOB_STEPID) == SLURM_EXTERN_CONT;
}

Settings settings_of(int count, char** arguments) {
  return Settings::load(std::span(arguments, count));
}

}  // namespace

// SPANK_PLUGIN would define these as C does, which in C++ keeps them from the loader.
extern "C" const char plugin_name[] = "bindd";
extern "C" const char plugin_type[] = "spank";
extern "C" const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern "C" const unsigned int spank_plugin_version = 1;

extern "C" int slurm_spank_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  slurm_debug("%s", kBuiltFor.data());
  // A step daemon is sent srun's options too, and complains of any that it does not know.
  if (spank_context() == S_CTX_SLURMD) return SLURM_SUCCESS;
  if (spank_context() == S_CTX_LOCAL) may_fail([] { return drop_inherited_size(); });
  return never_fails([&] { return register_options(spank); });
}

extern "C" int slurm_spank_job_prolog(spank_t spank, int count, char** arguments) {
  return never_fails([&] { return enter_prolog(spank, settings_of(count, arguments)); });
}

extern "C" int slurm_spank_init_post_opt(spank_t spank, int count, char** arguments) {
  if (is_submitting()) return may_fail([&] { return submit_part(spank); });
  if (spank_context() != S_CTX_REMOTE) return SLURM_SUCCESS;
  return never_fails([&] {
    if (is_extern_step(spank)) {
      extern_daemon = getpid();
      if (const std::string cgroup = StepCgroups::of_this_process().step; !cgroup.empty()) {
        suspension_watch = new SuspensionWatch(settings_of(count, arguments),
                                               item<uint32_t>(spank, S_JOB_ID), cgroup);
      }
    } else {
      const Settings settings = settings_of(count, arguments);
      may_fail([&] { return stand_in_for_prolog(spank, settings); });
      step.emplace(settings).start(spank);
    }
    return Done{};
  });
}

extern "C" int slurm_spank_task_post_fork(spank_t spank, int count, char** arguments) {
  return never_fails([&]() -> Result<> {
    if (is_extern_step(spank))
      return enter_extern_step(spank, settings_of(count, arguments), extern_daemon);
    return step ? step->watch_task(spank) : Done{};
  });
}

extern "C" int slurm_spank_task_init(spank_t spank, int /*count*/, char** /*arguments*/) {
  return may_fail([&] { return step ? step->enter_task(spank) : Done{}; });
}

extern "C" int slurm_spank_exit(spank_t spank, int count, char** arguments) {
  delete std::exchange(suspension_watch, nullptr);
  return never_fails([&] {
    if (extern_daemon != 0) return stand_in_for_epilog(spank, settings_of(count, arguments));
    return step ? step->end(spank) : Done{};
  });
}

extern "C" int slurm_spank_job_epilog(spank_t spank, int count, char** arguments) {
  return never_fails([&] { return enter_epilog(spank, settings_of(count, arguments)); });
}

}  // namespace bindd::slurm
