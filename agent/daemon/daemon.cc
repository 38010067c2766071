#include "agent/daemon/daemon.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <cstdlib>

#include "agent/base/backoff.h"
#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/daemon/directory_watch.h"
#include "agent/daemon/gpu_fence.h"
#include "agent/daemon/host_monitor.h"
#include "agent/daemon/logging.h"
#include "agent/daemon/server.h"
#include "agent/daemon/system_agent_watch.h"
#include "agent/enforce/affinity.h"
#include "agent/ledger/file_store.h"
#include "agent/service/admit/policy.h"
#include "build_config.h"
#include "cgroup/choose_controller.h"
#include "cgroup/fence.h"

namespace bindd {
namespace {

// Watchers and systemd hear of a burst of changes once.
constexpr Milliseconds kPublishDelay = 50;
// An `rm -r` should have finished before the files are put back, or it fails.
constexpr Milliseconds kRestoreDelay = 100;
constexpr Milliseconds kRetryWhileDiskIsFull = 1000;
// The kernel rewrites cpusets some time after it announces a CPU.
constexpr Milliseconds kHotplugSettleTime = 500;
// A killed agent, or a child that it had just forked, keeps the lock and the socket for a moment.
constexpr Milliseconds kPatienceWithPredecessor = 1000;

auto retry_while_busy(const auto& attempt) {
  for (Backoff backoff(steady_now() + kPatienceWithPredecessor);;) {
    auto result = attempt();
    if (result || result.error().kind != ErrorKind::kBusy || !backoff.pause()) return result;
  }
}

Result<Config> read_config(const Options& options, const HostState& host) {
  if (options.user && !options.config) return default_config();
  BINDD_ASSIGN(Config config, load_config(options.config));
  const std::string file = printable(options.config.value_or(std::string(kSystemConfig)));
  BINDD_TRY(check_config(config, host).context(file));
  if (config.verifier && access(config.verifier->program.c_str(), X_OK) != 0) {
    return errno_error(ErrorKind::kConfig,
                       fmt::format("{}: verifier: {}", file, printable(config.verifier->program)));
  }
  return config;
}

std::string boot_id() {
  const Result<std::string> text = read_file("/proc/sys/kernel/random/boot_id");
  return text ? std::string(trim(*text)) : "";
}

// Every change of a binding writes the journal, and an agent that stops touches it.
Milliseconds last_seen_running(const std::string& journal) {
  struct stat file{};
  return stat(journal.c_str(), &file) == 0 ? file.st_mtime * 1000 : 0;
}

// Each client and each watched process takes a descriptor.
void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

void take_over_signals() {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&handled, signal);
  sigprocmask(SIG_BLOCK, &handled, nullptr);
  // A closed log and a file at its size limit are errors like any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
}

class Daemon {
 public:
  Daemon(const Options& options, EventLoop& loop, HostMonitor& host, const Enforcers& enforcers,
         const Store& store, Listener& listener, Service& service, Server& server)
      : options_(options),
        loop_(loop),
        host_(host),
        enforcers_(enforcers),
        store_(store),
        listener_(listener),
        service_(service),
        server_(server) {}

  Result<> run();

 private:
  Result<> add_sources();
  Result<> keep(Result<EventSource> source);
  void reload();
  void change_site(Config config);
  void follow_host();
  void follow_system_agent();
  std::optional<CpuSet> callers_cpus(pid_t caller);
  void apply_fence();
  void restore_files();
  bool holds_anything() const {
    return !service_.ledger().bindings().empty() || !service_.ledger().reservations().empty();
  }
  void publish();
  void set_timers();

  const Options& options_;
  EventLoop& loop_;
  HostMonitor& host_;
  const Enforcers& enforcers_;
  const Store& store_;
  Listener& listener_;
  Service& service_;
  Server& server_;
  DirectoryWatch directories_{{options_.state_dir, options_.reservations_dir}};
  SystemAgentWatch system_agent_{loop_, options_.beside, [this] { follow_system_agent(); }};
  std::vector<EventSource> sources_;
  EventSource wall_alarm_;
  EventSource boot_alarm_;
  EventSource publishing_;
  EventSource settling_;
  EventSource restoring_;
  EventSource idling_;
  bool under_systemd_ = std::getenv("NOTIFY_SOCKET") != nullptr;
  uint64_t published_ = 0;
  bool stopping_ = false;
};

Result<> Daemon::keep(Result<EventSource> source) {
  BINDD_ASSIGN(sources_.emplace_back(), std::move(source));
  sources_.back().make_urgent();
  return Done{};
}

Result<> Daemon::add_sources() {
  const auto stop = [this] { stopping_ = true; };
  BINDD_TRY(keep(loop_.on_signal(SIGTERM, stop)));
  BINDD_TRY(keep(loop_.on_signal(SIGINT, stop)));
  BINDD_TRY(keep(loop_.on_signal(SIGHUP, [this] { server_.after_walk([this] { reload(); }); })));
  if (enforcers_.tracker->event_fd() >= 0) {
    const auto reclaim = [this](uint32_t) { service_.catch_up(read_clocks()); };
    BINDD_ASSIGN(sources_.emplace_back(),
                 loop_.on_ready(enforcers_.tracker->event_fd(), EPOLLIN, reclaim));
  }
  if (enforcers_.cpus->service_fd() >= 0) {
    BINDD_TRY(keep(loop_.on_ready(enforcers_.cpus->service_fd(), EPOLLIN,
                                  [this](uint32_t) { enforcers_.cpus->follow_services(); })));
  }
  if (host_.fd() >= 0) {
    BINDD_TRY(keep(loop_.on_ready(host_.fd(), EPOLLIN, [this](uint32_t) {
      if (!host_.take_news()) return;
      server_.after_walk([this] {
        enforcers_.cpus->notice_hotplug();
        follow_host();
      });
      settling_.set_time(read_clocks().since_boot + kHotplugSettleTime);
    })));
  }

  if (directories_.fd() >= 0) {
    BINDD_TRY(keep(loop_.on_ready(directories_.fd(), EPOLLIN, [this](uint32_t) {
      if (directories_.take_news()) restoring_.set_time(read_clocks().since_boot + kRestoreDelay);
    })));
  }
  using Clock = EventLoop::Clock;
  const auto catch_up = [this] { service_.catch_up(read_clocks()); };
  BINDD_ASSIGN(wall_alarm_, loop_.timer(Clock::kWall, catch_up));
  BINDD_ASSIGN(boot_alarm_, loop_.timer(Clock::kSinceBoot, catch_up));
  BINDD_ASSIGN(publishing_, loop_.timer(Clock::kSinceBoot, [this] { publish(); }));
  BINDD_ASSIGN(settling_, loop_.timer(Clock::kSinceBoot,
                                      [this] { server_.after_walk([this] { follow_host(); }); }));
  BINDD_ASSIGN(restoring_, loop_.timer(Clock::kSinceBoot, [this] { restore_files(); }));
  BINDD_ASSIGN(idling_, loop_.timer(Clock::kSinceBoot, stop));
  return Done{};
}

void Daemon::change_site(Config config) {
  HostState state = host_.state();
  state.held_by_system = system_agent_.held();
  service_.change_site(Site(std::move(config), std::move(state)));
}

void Daemon::follow_system_agent() {
  if (options_.beside.empty()) return;
  server_.after_walk([this] {
    system_agent_.look(service_.site().topology());
    if (system_agent_.held() != service_.site().state().held_by_system)
      change_site(service_.site().config());
  });
}

void Daemon::reload() {
  sd_notify(0, "RELOADING=1");
  const Result<> refreshed = host_.refresh();
  Result<Config> config = refreshed ? read_config(options_, host_.state()) : refreshed.error();
  service_.set_warning("config",
                       config ? "" : "the old settings stay in force: " + config.error().message);
  if (config) {
    change_site(*std::move(config));
    apply_fence();
    log_line(Severity::kInfo, "reloaded the configuration");
  }
  sd_notify(0, "READY=1");
}

void Daemon::follow_host() {
  const CpuSet before = service_.site().online();
  const Result<> refreshed = host_.refresh();
  service_.set_warning("host", refreshed ? "" : refreshed.error().message);
  change_site(service_.site().config());
  if (const CpuSet online = service_.site().online(); online != before) {
    log_line(Severity::kInfo, fmt::format("the online CPUs are now {}", online));
  }
}

// A user's agent manages the CPUs of all its callers, and gives each one only its own.
std::optional<CpuSet> Daemon::callers_cpus(pid_t caller) {
  if (!options_.user || !options_.topology.empty()) return std::nullopt;
  const Result<CpuSet> mask = affinity_of(caller);
  if (!mask) return std::nullopt;
  if (host_.add_own_cpus(*mask)) server_.after_walk([this] { follow_host(); });
  return mask->contains(service_.site().online()) ? std::nullopt : std::optional(*mask);
}

// The fence is the whole host's, so an agent with state of its own leaves another's alone.
void Daemon::apply_fence() {
  const Site& site = service_.site();
  const Config& config = site.config();
  if (options_.user || !options_.topology.empty()) return;
  const std::string marker = options_.state_dir + "/fenced";
  const CpuSet all = site.topology().cpus() | site.state().possible;
  Result<> fenced = Done{};
  if (config.fence && binds_jobs(config)) {
    const UniqueFd made(open(marker.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    fenced =
        set_fence(site.topology().whole_cores(config.reserved_cpus) | config.reserved_cpus, all);
    service_.confine_all();  // A new fence reaches bound services too.
  } else if (access(marker.c_str(), F_OK) == 0) {
    fenced = clear_fence(all);
    if (fenced) unlink(marker.c_str());
  }
  service_.set_warning("fence", fenced ? "" : "fence: " + fenced.error().message);
}

void Daemon::restore_files() {
  service_.restore_store();
  directories_.renew();
  if (!listener_.is_lost()) return;
  Result<> listening = listener_.listen_again();
  if (listening) listening = server_.accept_from_listener();
  log_line(Severity::kWarning, listening ? "the socket was removed, and the agent has made it again"
                                         : listening.error().message);
}

void Daemon::publish() {
  server_.publish();
  published_ = server_.revision();
  const Ledger& ledger = service_.ledger();
  const int64_t jobs = std::ssize(ledger.bindings());
  const std::string status = fmt::format(
      "STATUS={} {} {} of {}", count_of(jobs, "job"), by_count(jobs, "holds", "hold"),
      ledger.held_below(kNoGrant).size(), count_of(service_.site().online().size(), "CPU"));
  sd_notify(0, status.c_str());
}

void Daemon::set_timers() {
  const Moment now = read_clocks();
  const Service::Alarms alarms = service_.alarms();
  wall_alarm_.set_time(alarms.wall);
  boot_alarm_.set_time(alarms.since_boot);
  if (store_.is_behind() && !restoring_.is_set())
    restoring_.set_time(now.since_boot + kRetryWhileDiskIsFull);
  const bool has_audience = under_systemd_ || server_.has_watchers();
  if (has_audience && published_ != server_.revision() && !publishing_.is_set()) {
    publishing_.set_time(now.since_boot + kPublishDelay);
  }
  if (!options_.idle_exit) return;
  if (server_.has_clients() || holds_anything()) {
    idling_.set_time(std::nullopt);
  } else if (!idling_.is_set()) {
    idling_.set_time(now.since_boot + *options_.idle_exit);
  }
}

Result<> Daemon::run() {
  BINDD_TRY(add_sources());
  BINDD_TRY(server_.start([this](pid_t caller) {
    std::optional<CpuSet> cpus = callers_cpus(caller);
    follow_system_agent();
    return cpus;
  }));
  apply_fence();
  restore_files();
  service_.catch_up(read_clocks());
  publish();
  sd_notify(0, "READY=1");
  while (!stopping_) {
    if (!server_.has_clients()) {
      system_agent_.rest();
    } else if (!options_.beside.empty() && service_.has_work()) {
      follow_system_agent();  // a waiter may be about to be served
    }
    server_.advance();
    service_.write_history();
    set_timers();
    BINDD_TRY(loop_.run_once());
  }
  sd_notify(0, "STOPPING=1");
  if (holds_anything() || store_.is_behind()) service_.restore_store();
  utimensat(AT_FDCWD, (options_.state_dir + "/journal").c_str(), nullptr, 0);
  log_line(Severity::kInfo, "stopping; jobs keep their CPUs");
  return Done{};
}

}  // namespace

Result<std::vector<std::string>> check_configuration(const Options& options) {
  BINDD_ASSIGN(const HostMonitor host, HostMonitor::open(options));
  BINDD_ASSIGN(Config config, read_config(options, host.state()));
  return hopeless_settings(Site(std::move(config), host.state()));
}

Result<> serve(const Options& options) {
  take_over_signals();
  raise_descriptor_limit();
  BINDD_ASSIGN(HostMonitor host, HostMonitor::open(options));
  BINDD_ASSIGN(Config config, read_config(options, host.state()));
  BINDD_ASSIGN(StateLock lock,
               retry_while_busy([&] { return StateLock::take(options.state_dir); }));
  FileStore store(std::move(lock), {options.state_dir, options.reservations_dir}, boot_id());
  BINDD_ASSIGN(const Enforcers chosen,
               choose_controller({options.enforce, options.cgroup_root, options.state_dir,
                                  host.state().host.topology}));
  BINDD_ASSIGN(EventLoop loop, EventLoop::create());
  const auto listen = [&] { return Listener::open(options.socket, options.user ? 0600 : 0666); };
  BINDD_ASSIGN(const auto listener, retry_while_busy(listen));

  Service service(Site(std::move(config), host.state()),
                  {store, *chosen.tracker, *chosen.cpus, chosen.controllers}, log_line,
                  options.state_dir + "/history", options.state_dir + "/queue");
  Logging logging(loop, [&] { service.stats().count_dropped_log_line(); });
  service.set_warning("enforcement", chosen.warning);
  service.recover(read_clocks(), last_seen_running(options.state_dir + "/journal"));
  log_line(Severity::kInfo,
           fmt::format("bindd {} is ready: {}, enforcement {}, {} restored", BINDD_VERSION,
                       name_cpus(service.site().online()), to_string(chosen.cpus->strongest()),
                       count_of(std::ssize(service.ledger().bindings()), "binding")));
  Server server(loop, *listener, service, *chosen.tracker);
  std::optional<GpuFence> gpu_fence;
  if (service.site().topology().gpu_count() > 0 && !options.user && options.topology.empty())
    gpu_fence.emplace(service, options.state_dir);
  BINDD_TRY(Daemon(options, loop, host, chosen, store, *listener, service, server).run());
  if (gpu_fence) gpu_fence->take_down_unless_restarting();
  return Done{};
}

}  // namespace bindd
