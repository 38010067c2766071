// A select_cons_tres.so that comes before Slurm's own in PluginDir. It links to that real plugin,
// in which Slurm's dlsym finds every symbol but the three here.
#include <dlfcn.h>

#include <exception>
#include <mutex>
#include <type_traits>
#include <utility>

#include "plugins/slurm/internals/release.h"
#include "plugins/slurm/select/glue/selector.h"

namespace bindd::slurm {
namespace {

// A fault that every job meets must not fill the log.
constexpr int kMostFaultsLogged = 10;

std::mutex mutex;
JobTestFunction* real_job_test = nullptr;
// Null outside the controller. No destructor may free it at exit, while other threads still run.
Selector* selector = nullptr;

template <typename Function>
Function* real_function(const char* name) {
  void* plugin = dlopen(BINDD_REAL_CONS_TRES, RTLD_LAZY | RTLD_NOLOAD);
  if (plugin == nullptr) return nullptr;
  void* function = dlsym(plugin, name);
  dlclose(plugin);
  return reinterpret_cast<Function*>(function);
}

// Slurm's commands and slurmd load the select plugin too.
bool is_in_controller() { return dlsym(RTLD_DEFAULT, "lock_slurmctld") != nullptr; }

bool start_selector() try {
  if (!is_built_for_this_slurm()) {
    error("bindd: %s, so Slurm chooses by itself", describe_other_slurm().c_str());
    return false;
  }
  std::unique_ptr<Cluster> cluster = Cluster::load();
  for (const std::string& fault : cluster->faults()) error("bindd: %s", fault.c_str());
  const std::lock_guard lock(mutex);
  selector = new Selector(std::move(cluster));
  info("bindd: choosing nodes and cores");
  return true;
} catch (const std::exception& fault) {
  error("bindd: %s, so Slurm chooses by itself", fault.what());
  return false;
}

int answer_or_pass_on(const Call& call) {
  const std::lock_guard lock(mutex);
  if (selector == nullptr) return call.pass_on();
  const OwnedBits offered(bit_copy(call.nodes));
  try {
    return selector->answer(call);
  } catch (const std::exception& fault) {
    if (static int logged = 0; logged < kMostFaultsLogged) {
      ++logged;
      error("bindd: %s, so Slurm chooses for job %u by itself", fault.what(), call.job->job_id);
    }
  }
  bit_copybits(call.nodes, offered.get());
  if (call.victims != nullptr) FREE_NULL_LIST(*call.victims);
  return call.pass_on();
}

}  // namespace

// If this fails, Slurm goes on to the next folder of PluginDir and loads its own plugin. That holds
// even for a Slurm in which select_p_job_test has other parameters.
extern "C" int init() {
  real_job_test = real_function<JobTestFunction>("select_p_job_test");
  if (real_job_test == nullptr || (is_in_controller() && !start_selector())) return SLURM_ERROR;
  const auto real_init = real_function<int()>("init");
  return real_init == nullptr ? SLURM_SUCCESS : real_init();
}

extern "C" void fini() {
  const std::lock_guard lock(mutex);
  delete std::exchange(selector, nullptr);
  if (const auto real_fini = real_function<void()>("fini")) real_fini();
}

extern "C" int select_p_job_test(job_record_t* job, bitstr_t* nodes, std::uint32_t min_nodes,
                                 std::uint32_t max_nodes, std::uint32_t wanted_nodes,
                                 std::uint16_t mode, list_t* preemptible, list_t** victims,
                                 resv_exc_t* reserved, will_run_data_t* period) {
  return answer_or_pass_on({real_job_test, job, nodes, min_nodes, max_nodes, wanted_nodes, mode,
                            preemptible, victims, reserved, period});
}

// A release of Slurm that changes the parameters must fail to compile.
static_assert(std::is_same_v<JobTestFunction, decltype(select_g_job_test)>);

}  // namespace bindd::slurm
