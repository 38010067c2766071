// A stand-in for slurmstepd: it loads a SPANK plugin and makes the calls of one role, in Slurm's
// order, for job 100 on one core of one node.
//
//   spank_host PLUGIN ARGUMENT... -- prolog|extern|epilog|batch [COMMAND...]
//
// The job's environment is this process's. Calls to slurmctld are printed on standard output.
#include <dlfcn.h>
#include <slurm/slurm.h>
#include <sys/wait.h>
#include <unistd.h>

extern "C" {
#include <slurm/spank.h>
}

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string_view>

namespace {

constexpr uint32_t kJob = 100;
constexpr auto kDone = static_cast<spank_err_t>(ESPANK_SUCCESS);

void* plugin = nullptr;
std::span<char*> arguments;
spank_context_t context = S_CTX_JOB_SCRIPT;
uint32_t step = SLURM_BATCH_SCRIPT;
pid_t task = 0;

// Any callback but a task's own drains the node by failing.
void call(const char* name, int status_if_it_fails = 2) {
  auto* callback = reinterpret_cast<spank_f*>(dlsym(plugin, name));
  if (callback(nullptr, static_cast<int>(arguments.size()), arguments.data()) != 0) {
    _exit(status_if_it_fails);
  }
}

int run_task(char** command) {
  std::array<int, 2> gate{};
  if (pipe(gate.data()) != 0) return 2;
  task = fork();
  if (task == 0) {
    close(gate[1]);
    char nothing = 0;
    if (read(gate[0], &nothing, 1) != 0) _exit(2);
    call("slurm_spank_task_init", 1);
    execvp(command[0], command);
    _exit(127);
  }
  call("slurm_spank_task_post_fork");
  close(gate[1]);
  int status = 0;
  waitpid(task, &status, 0);
  return WEXITSTATUS(status);
}

template <typename Value>
spank_err_t give(void* place, Value value) {
  *static_cast<Value*>(place) = value;
  return kDone;
}

}  // namespace

extern "C" {

spank_context_t spank_context() { return context; }

spank_err_t spank_option_register(spank_t /*spank*/, spank_option* /*option*/) { return kDone; }

spank_err_t spank_get_item(spank_t /*spank*/, spank_item_t item, ...) {
  va_list more;
  va_start(more, item);
  void* place = va_arg(more, void*);
  va_end(more);
  switch (item) {
    case S_JOB_ID:
      return give(place, kJob);
    case S_JOB_STEPID:
      return give(place, step);
    case S_JOB_UID:
      return give(place, getuid());
    case S_JOB_ALLOC_CORES:
      return give<const char*>(place, "0");
    case S_JOB_ENV:
      return give(place, environ);
    case S_TASK_PID:
      return give(place, task);
    default:
      return ESPANK_NOT_AVAIL;
  }
}

spank_err_t spank_setenv(spank_t /*spank*/, const char* name, const char* value, int overwrite) {
  return setenv(name, value, overwrite) == 0 ? kDone : ESPANK_BAD_ARG;
}

spank_err_t spank_unsetenv(spank_t /*spank*/, const char* name) {
  return unsetenv(name) == 0 ? kDone : ESPANK_BAD_ARG;
}

void slurm_error(const char* format, ...) {
  va_list more;
  va_start(more, format);
  vfprintf(stderr, format, more);
  va_end(more);
}
void slurm_info(const char* /*format*/, ...) {}
void slurm_debug(const char* /*format*/, ...) {}
void slurm_init(const char* /*file*/) {}

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
using JobName = slurm_step_id_t;
#define JOB_NAME_MEMBER step_id
#else
using JobName = uint32_t;
#define JOB_NAME_MEMBER job_id
#endif

int slurm_load_job(job_info_msg_t** answer, JobName job, uint16_t /*flags*/) {
  static slurm_job_info_t info;
  static job_info_msg_t message;
  info.JOB_NAME_MEMBER = job;
  info.batch_flag = info.requeue = 1;
  info.shared = NO_VAL16;
  message.record_count = 1;
  message.job_array = &info;
  *answer = &message;
  return SLURM_SUCCESS;
}
void slurm_free_job_info_msg(job_info_msg_t* /*message*/) {}

void slurm_init_job_desc_msg(job_desc_msg_t* change) { *change = {}; }
int slurm_update_job(job_desc_msg_t* change) {
  printf("note %s\n", change->admin_comment);
  return SLURM_SUCCESS;
}

int slurm_requeue(JobName /*job*/, uint32_t flags) {
  puts((flags & JOB_REQUEUE_HOLD) != 0 ? "hold" : "requeue");
  return SLURM_SUCCESS;
}

}  // extern "C"

int main(int count, char** words) {
  char** const dashes = std::find(words, words + count, std::string_view("--"));
  arguments = {words + 2, dashes};
  plugin = dlopen(words[1], RTLD_LAZY);
  if (plugin == nullptr) return fputs(dlerror(), stderr), 2;
  const std::string_view role = dashes[1];
  if (role == "prolog" || role == "epilog") {
    call(role == "prolog" ? "slurm_spank_job_prolog" : "slurm_spank_job_epilog");
    return 0;
  }
  context = S_CTX_REMOTE;
  if (role == "extern") step = SLURM_EXTERN_CONT;
  call("slurm_spank_init");
  call("slurm_spank_init_post_opt");
  if (role == "extern") {
    call("slurm_spank_task_post_fork");
    return 0;  // A real one would last as long as its job.
  }
  const int status = run_task(dashes + 2);
  call("slurm_spank_exit");
  return status;
}
