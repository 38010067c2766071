// Real processes and cgroups for the tests of tracking and confining. They run on cgroup v1 and v2
// alike.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "agent/base/file.h"
#include "agent/enforce/cpu_controller.h"
#include "agent/enforce/hierarchy.h"
#include "agent/enforce/process_tracker.h"

namespace bindd {

void PrintTo(const CpuSet& cpus, std::ostream* out);

template <typename T>
testing::AssertionResult ok(const Result<T>& result) {
  if (result) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result.error().message;
}

CpuSet cpus(std::string_view list);
bool contains(std::string_view text, std::string_view part);

// A child with pipes for its standard input and output. All that it starts should read that input,
// so that closing it ends them too.
class Child {
 public:
  explicit Child(const std::function<void()>& body);
  // A shell script, in which descriptor 3 is the input too: the shell denies 0 to background jobs.
  static Child shell(const std::string& script, const std::string& job = "");
  // It runs `cat` as `uid`.
  static Child of_user(uid_t uid);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  pid_t pid() const { return pid_; }
  ProcessId id() const { return id_; }
  void say(std::string_view line) const;
  std::string read_line() const;
  pid_t read_pid() const { return std::stoi(read_line()); }
  void close_input() { input_.reset(); }
  void wait();

 private:
  pid_t pid_;
  ProcessId id_;
  UniqueFd input_;
  UniqueFd output_;
};

// Skips the test for a user, and fails it in CI. The caller returns.
void lacks(const std::string& what);

class RealHostTest : public testing::Test {
 protected:
  static constexpr uid_t kNobody = 65534;

  // Both skip the test, or fail it in CI, if the host lacks what it needs.
  void SetUp() override;
  void start(const std::string& mode);
  void TearDown() override;
  // A new tracker and controller on the same state, as after a restart of the agent.
  void restart(const std::string& mode, const std::string& cgroup_root = "");

  Result<Attached> attach(GrantNumber grant, const CpuSet& cpus, const Child& child,
                          const AttachOptions& options = {});
  void forget(GrantNumber grant);
  // Takes events until one for `grant` finds `condition` true. False if none comes.
  bool event_until(GrantNumber grant, const std::function<bool()>& condition);
  bool event_until_empty(GrantNumber grant);

  // A cgroup with every CPU, made for this test in the same place as the grants' own.
  std::string make_cgroup(const std::string& name);
  std::string cgroup_of(pid_t pid) const { return hierarchy_.directory_of(pid).value_or(""); }
  static CpuSet mask_of(pid_t thread);

  CpuSet first_, second_, both_;  // two CPUs that the test may use
  Hierarchy hierarchy_;
  std::string root_;
  std::unique_ptr<ProcessTracker> tracker_;
  std::vector<std::unique_ptr<Controller>> controllers_;
  CpuController* controller_ = nullptr;

 private:
  std::string state_dir_;
};

}  // namespace bindd
