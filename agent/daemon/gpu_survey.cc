#include "agent/daemon/gpu_survey.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>
#include <string>

#include "agent/api/object_reader.h"
#include "agent/base/text.h"
#include "agent/gpus/runtime.h"
#include "agent/placement/devices/gpu_choice.h"
#include "agent/service/admit/policy.h"
#include "agent/service/plan/gpu_access.h"

namespace bindd {
namespace {

constexpr Milliseconds kPatienceWithDriver = 2000;
// A slow answer still serves later calls, so the process gets longer than the calls wait.
constexpr unsigned kSecondsForDriver = 60;

bool needs_survey(const Config& config, std::string_view method, const json::object& parameters) {
  if (method == GpuStrangersCall::kMethod) return true;
  if (method != AcquireCall::kMethod && method != PlaceCall::kMethod) return false;
  // A plain request must not be read twice.
  const auto may_add_gpus = [](const PartialRequest& request) {
    return request.has(RequestKey::kGpus) || request.has(RequestKey::kPolicy);
  };
  if (!parameters.contains("bgpus") && !parameters.contains("bpolicy") &&
      !parameters.contains("binding") && !may_add_gpus(config.defaults) &&
      !may_add_gpus(config.overrides)) {
    return false;
  }
  ObjectReader in(parameters, "");
  if (!in.text("source").value_or("").empty()) return false;  // The scheduler has chosen the GPUs.
  const Result<Spec> spec = apply_policy(config, {in.request()});
  return spec && chooses_gpus(*spec->request);
}

[[noreturn]] void ask_driver_and_exit(const Topology& host, int output) {
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  closefrom(STDERR_FILENO + 1);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  alarm(kSecondsForDriver);
  const Result<std::string> users =
      GpuRuntime::of(host.gpu(0).vendor).list_users("", gpus_by_driver(host, ""));
  _exit(write_all(STDOUT_FILENO, users ? *users : users.error().message) && users ? 0 : 1);
}

// Nothing, if the process may use the GPU.
std::optional<GpuStranger> as_stranger(const Ledger& ledger, ProcessTracker& tracker,
                                       const Device& gpu, pid_t pid) {
  const Result<ProcessId> process = tracker.identify(pid);
  if (!process) return std::nullopt;
  const auto holds = [&](const Binding& job) {
    return std::ranges::count(job.gpus(), gpu.id()) > 0;
  };
  if (const Binding* own = ledger.find(tracker.grant_of(*process).value_or(kNoGrant))) {
    const Binding* holder = nearest_gpu_holder(ledger, *own);
    if (holder ? holds(*holder) : is_under_scheduler(ledger, *own)) return std::nullopt;
  }
  GpuStranger stranger{gpu.names.front(), pid};
  for (const auto& [grant, job] : ledger.bindings()) {
    if (!holds(job)) continue;
    // The agent may not know every process of a job that has no cgroup.
    if (job.presence.cgroup.directory.empty() && effective_uid_of(pid) == job.owner)
      return std::nullopt;
    if (!job.is_suspended()) stranger.holder = grant;
  }
  return stranger;
}

}  // namespace

GpuSurvey::~GpuSurvey() {
  if (run_ && run_->pid > 0) kill(run_->pid, SIGKILL);
}

bool GpuSurvey::holds_back(Ticket ticket, std::string_view method, const json::object& parameters) {
  const Site& site = service_.site();
  if (site.topology().gpu_count() == 0 || !needs_survey(site.config(), method, parameters))
    return false;
  if (const Result<> started = run_ ? Done{} : start(); !started) {
    if (run_->pid > 0 && kill(run_->pid, SIGKILL) == 0) waitpid(run_->pid, nullptr, 0);
    run_.reset();
    fail(started.error().message);
    return false;
  }
  // While the driver hangs, no call waits for it and no further process asks it.
  if (!run_->deadline.is_set()) return false;
  waiting_.push_back(ticket);
  return true;
}

Result<> GpuSurvey::start() {
  Run& run = run_.emplace(Run{});
  run.output.reset(memfd_create("gpu-survey", MFD_CLOEXEC));
  if (!run.output) return errno_error(ErrorKind::kInvalid, "memfd");
  run.pid = fork();
  if (run.pid < 0) return errno_error(ErrorKind::kInvalid, "fork");
  if (run.pid == 0) ask_driver_and_exit(service_.site().topology(), run.output.get());
  run.process.reset(static_cast<int>(syscall(SYS_pidfd_open, run.pid, 0)));
  if (!run.process) return errno_error(ErrorKind::kInvalid, "pidfd_open");

  const auto on_deadline = [this] {
    fail("the driver has not answered within two seconds");
    resume_all();
  };
  BINDD_ASSIGN(run.exit,
               loop_.on_ready(run.process.get(), EPOLLIN, [this](uint32_t) { finish(); }));
  BINDD_ASSIGN(run.deadline, loop_.timer(EventLoop::Clock::kSinceBoot, on_deadline));
  run.deadline.set_time(read_clocks().since_boot + kPatienceWithDriver);
  return Done{};
}

void GpuSurvey::finish() {
  int status = -1;
  waitpid(run_->pid, &status, WNOHANG);
  const Result<std::string> output = read_file(fmt::format("/proc/self/fd/{}", run_->output.get()));
  const std::string text = output ? *output : "";
  run_.reset();
  if (status == 0) {
    const Site& site = service_.site();
    GpuStrangers found;
    for (const auto& [gpu, pid] : read_gpu_users(site.topology(), text)) {
      if (site.withheld_gpus().contains(gpu)) continue;
      if (auto stranger = as_stranger(service_.ledger(), tracker_, site.topology().gpu(gpu), pid))
        found.strangers.push_back(*std::move(stranger));
    }
    service_.set_gpu_strangers(std::move(found));
  } else {
    service_.set_gpu_strangers({});
    fail("the query failed with " + quote(split(trim(text), '\n').front()));
  }
  resume_all();
}

// The strangers of the last answer stay, as the best guess that there is.
void GpuSurvey::fail(std::string_view why) {
  service_.set_gpu_strangers({service_.site().gpu_strangers().strangers,
                              fmt::format("cannot tell which processes use the GPUs: {}", why)});
}

void GpuSurvey::resume_all() {
  for (const Ticket ticket : std::exchange(waiting_, {})) resume_(ticket);
}

}  // namespace bindd
