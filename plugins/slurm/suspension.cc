#include "plugins/slurm/suspension.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <vector>

#include "plugins/slurm/job_record.h"
#include "plugins/slurm/slurmctld_calls.h"
#include "plugins/slurm/spank_api.h"

namespace bindd::slurm {
namespace {

constexpr int kRetryMilliseconds = 3000;

struct CgroupEvents {
  bool exists = false;
  bool populated = false;
  bool frozen = false;
};

CgroupEvents read_events(int file) {
  std::array<char, 256> buffer{};
  const ssize_t size = pread(file, buffer.data(), buffer.size(), 0);
  const std::string_view text(buffer.data(), std::max<ssize_t>(size, 0));
  return {.exists = size > 0,
          .populated = text.find("populated 1") != std::string_view::npos,
          .frozen = text.find("frozen 1") != std::string_view::npos};
}

Result<> resume_job(Adapter& adapter, uint32_t job) {
  const Verdict verdict = adapter.resume(std::to_string(job));
  if (verdict.error && verdict.error->kind != ErrorKind::kNotFound) return *verdict.error;
  return Done{};
}

}  // namespace

Result<> catch_up_on_suspensions(Adapter& adapter, const Settings& settings, const CpuSet& cores) {
  BINDD_ASSIGN(const HostStatus host, adapter.call(HostStatusCall{}));
  std::vector<uint32_t> resumed;
  for (const JobRecord& other : JobRecord::load_all(settings)) {
    const bool is_lent_out = std::ranges::any_of(host.jobs, [&](const Grant& grant) {
      return grant.state == GrantState::kSuspended && grant.source == kSource &&
             grant.job == other.id();
    });
    if (!other.is_bound || (!is_lent_out && !other.cores.intersects(cores))) continue;
    const Result<JobDetails> details = load_job_details(other.job);
    if (!details || details->suspended == is_lent_out) continue;
    if (details->suspended) {
      log_failure(adapter.suspend(other.id()));
    } else {
      resumed.push_back(other.job);
    }
  }
  for (const uint32_t job : resumed) log_failure(resume_job(adapter, job));
  return Done{};
}

SuspensionWatch::SuspensionWatch(Settings settings, uint32_t job, const std::string& step_cgroup)
    : settings_(std::move(settings)),
      job_(job),
      events_(open((step_cgroup + "/user/cgroup.events").c_str(), O_RDONLY | O_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {
  if (!events_ || !stop_) {
    log_failure(errno_error(ErrorKind::kNotFound, "cannot watch " + step_cgroup));
    return;
  }
  thread_ = std::thread([this] {
    // The daemon's signals are for its own threads, and an exception would end it.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    try {
      watch();
    } catch (const std::exception& exception) {
      slurm_error("bindd: %s", exception.what());
    }
  });
}

SuspensionWatch::~SuspensionWatch() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void SuspensionWatch::watch() const {
  std::array<pollfd, 2> files = {{{events_.get(), POLLPRI, 0}, {stop_.get(), POLLIN, 0}}};
  CgroupEvents before = read_events(events_.get());
  bool is_behind = false;
  while (true) {
    const int ready = poll(files.data(), files.size(), is_behind ? kRetryMilliseconds : -1);
    if (ready < 0) continue;
    const CgroupEvents now = read_events(events_.get());
    // In Slurm 26.05 the extern step has no process of its own, but is frozen all the same.
    const bool was_populated = std::exchange(before, now).populated;
    if (files[1].revents != 0 || !now.exists || (was_populated && !now.populated)) return;
    // A freeze and its thaw may arrive as one event, so every event but a process's arrival counts.
    if (now.populated && !was_populated) continue;
    const Result<> followed = follow(now.frozen);
    if (ready > 0) log_failure(followed);
    is_behind = !followed;
  }
}

Result<> SuspensionWatch::follow(bool frozen) const {
  Adapter adapter = settings_.adapter();
  if (!frozen) return resume_job(adapter, job_);
  // `scancel --signal=STOP` freezes a job too, which keeps its cores.
  BINDD_ASSIGN(const JobDetails details, load_job_details(job_));
  return details.suspended ? adapter.suspend(std::to_string(job_)) : Done{};
}

}  // namespace bindd::slurm
