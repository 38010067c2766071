#include "tests/unit/enforce/real_host.h"

#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "agent/base/text.h"
#include "agent/enforce/affinity.h"
#include "agent/enforce/process.h"
#include "cgroup/choose_controller.h"
#include "cgroup/cpuset.h"

namespace bindd {
namespace {

constexpr int kBackoffMilliseconds = 60'000;

bool readable(int fd) {
  pollfd request{fd, POLLIN, 0};
  return poll(&request, 1, kBackoffMilliseconds) > 0;
}

}  // namespace

void lacks(const std::string& what) {
  const char* ci = getenv("CI");
  if (ci != nullptr && std::string_view(ci) == "true") FAIL() << "needs " << what;
  GTEST_SKIP() << "needs " << what;
}

void PrintTo(const CpuSet& cpus, std::ostream* out) { *out << cpus.to_string(); }

CpuSet cpus(std::string_view list) { return *CpuSet::parse(list); }

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Child::Child(const std::function<void()>& body) {
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  EXPECT_EQ(pipe2(in.data(), O_CLOEXEC) | pipe2(out.data(), O_CLOEXEC), 0);
  pid_ = fork();
  if (pid_ == 0) {
    dup2(in[0], STDIN_FILENO);
    dup2(out[1], STDOUT_FILENO);
    closefrom(3);
    // The child must not end before the parent has found it.
    if (char go = 0; read(STDIN_FILENO, &go, 1) == 1) body();
    _exit(0);
  }
  close(in[0]);
  close(out[1]);
  input_.reset(in[1]);
  output_.reset(out[0]);
  id_ = find_process(pid_).value().id;
  say("");
}

Child Child::shell(const std::string& script, const std::string& job) {
  return Child([&] {
    unsetenv("BINDD_JOB");
    if (!job.empty()) setenv("BINDD_JOB", job.c_str(), 1);
    execl("/bin/sh", "sh", "-c", ("exec 3<&0; " + script).c_str(), nullptr);
  });
}

Child Child::of_user(uid_t uid) {
  return Child([&] {
    if (setresuid(uid, uid, uid) == 0) execl("/bin/sh", "sh", "-c", "echo; exec cat", nullptr);
  });
}

Child::~Child() {
  close_input();
  // The output ends with the last process that has it.
  while (!read_line().empty()) {
  }
  wait();
}

void Child::say(std::string_view line) const {
  EXPECT_TRUE(write_all(input_.get(), fmt::format("{}\n", line)));
}

std::string Child::read_line() const {
  std::string line;
  char byte = 0;
  while (readable(output_.get()) && read(output_.get(), &byte, 1) == 1 && byte != '\n')
    line += byte;
  return line;
}

void Child::wait() {
  if (pid_ > 0) waitpid(std::exchange(pid_, -1), nullptr, 0);
}

void RealHostTest::SetUp() {
  const CpuSet allowed = mask_of(0);
  if (allowed.size() < 2) return lacks("two CPUs");
  first_.insert(allowed.first());
  second_.insert(allowed.next(allowed.first()));
  both_ = first_ | second_;
  state_dir_ = fmt::format("/nonexistent/enforce-test-{}", getpid());
}

void RealHostTest::start(const std::string& mode) {
  RealHostTest::SetUp();
  if (IsSkipped() || HasFailure()) return;
  if (mode == "cgroup") {
    if (geteuid() != 0) return lacks("root");
    const Result<Hierarchy> hierarchy = find_hierarchy();
    if (!hierarchy || access(hierarchy->mount.c_str(), W_OK) != 0)
      return lacks("a writable cpuset hierarchy");
    hierarchy_ = *hierarchy;
  }
  ASSERT_NO_FATAL_FAILURE(restart(mode));
  if (mode != "cgroup") return;
  // The controller does not say where its root is, but a grant's cgroup does.
  const Child child = Child::shell("cat");
  ASSERT_TRUE(ok(attach(1000, both_, child)));
  root_ = parent_of(controller_->cgroup_of(1000).directory);
  forget(1000);
}

void RealHostTest::restart(const std::string& mode, const std::string& cgroup_root) {
  controllers_.clear();
  Result<Enforcers> chosen = choose_controller({mode, cgroup_root, state_dir_});
  ASSERT_TRUE(ok(chosen));
  tracker_ = std::move(chosen->tracker);
  controllers_ = std::move(chosen->controllers);
  controller_ = chosen->cpus;
}

void RealHostTest::TearDown() {
  if (root_.empty()) return;
  // A process leaves its cgroup a moment after it has closed its files.
  for (const std::string& cgroup : child_cgroups(root_)) {
    if (name_of(cgroup) == "keeper") continue;
    for (int waited = 0; !remove_cgroup(cgroup) && waited < kBackoffMilliseconds; ++waited) {
      poll(nullptr, 0, 1);
    }
  }
  restart("cgroup");
  controllers_.clear();
  EXPECT_TRUE(processes_below(root_).empty());
  EXPECT_TRUE(hierarchy_.unified || !exists(root_)) << root_ << " is left behind";
}

Result<Attached> RealHostTest::attach(GrantNumber grant, const CpuSet& cpus, const Child& child,
                                      const AttachOptions& options) {
  const Confinement confinement{.grant = grant,
                                .cpus = cpus,
                                .note = fmt::format("note {}", grant),
                                .job = fmt::format("job-{}-{}", getpid(), grant)};
  return controller_->attach(confinement, child.id(), options);
}

void RealHostTest::forget(GrantNumber grant) {
  controller_->remove(grant);
  tracker_->forget(grant);
}

bool RealHostTest::event_until(GrantNumber grant, const std::function<bool()>& condition) {
  while (readable(tracker_->event_fd())) {
    const std::vector<GrantNumber> grants = tracker_->take_events();
    if (std::count(grants.begin(), grants.end(), grant) > 0 && condition()) return true;
  }
  return false;
}

bool RealHostTest::event_until_empty(GrantNumber grant) {
  return event_until(grant, [&] { return !tracker_->has_processes(grant); });
}

std::string RealHostTest::make_cgroup(const std::string& name) {
  std::string directory = fmt::format("{}/{}", root_, name);
  const std::string parent = parent_of(directory);
  if (hierarchy_.unified) {
    EXPECT_TRUE(ok(write_control(parent, "cgroup.subtree_control", "+cpuset")));
  }
  EXPECT_TRUE(ok(create_cpuset(hierarchy_, directory, *hierarchy_.effective_cpus(parent),
                               *hierarchy_.effective_mems(parent))));
  return directory;
}

CpuSet RealHostTest::mask_of(pid_t thread) {
  const Result<CpuSet> mask = affinity_of(thread);
  return mask ? *mask : CpuSet();
}

}  // namespace bindd
