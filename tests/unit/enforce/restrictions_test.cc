// No restriction of a cgroup is lost by a move.
#include "cgroup/restrictions.h"

#include <linux/bpf.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "agent/base/text.h"
#include "cgroup/cpuset.h"
#include "cgroup/device_program.h"
#include "cgroup/tenancy.h"
#include "tests/unit/enforce/real_host.h"

namespace bindd {
namespace {

// A host seldom has every controller, so these cgroups are plain directories.
class LimitFiles : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(top_); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(parent_of(top_ + path));
    std::ofstream(top_ + path) << text << '\n';
  }
  bool restricts(const std::string& file, const std::string& text, bool unified = true) const {
    std::filesystem::remove_all(top_);
    write("/" + file, text);
    return !check_no_limit({.unified = unified}, top_);
  }

  const std::string top_ = fmt::format("{}limits-{}", testing::TempDir(), getpid());
};

TEST_F(LimitFiles, EveryControllersLimitIsSeen) {
  for (const auto& [file, none, some] : std::vector<std::array<const char*, 3>>{
           {"memory.max", "max", "1048576"},
           {"memory.high", "max", "1048576"},
           {"memory.swap.max", "max", "0"},
           {"memory.swap.high", "max", "4096"},
           {"memory.zswap.max", "max", "0"},
           {"cpu.max", "max 100000", "50000 100000"},
           {"cpu.uclamp.max", "max", "50.00"},
           {"cpu.idle", "0", "1"},
           {"io.max", "", "8:0 rbps=max wbps=1000 riops=max wiops=max"},
           {"hugetlb.2MB.max", "9223372036854771712", "2097152"},
           {"rdma.max", "mlx4_0 hca_handle=max hca_object=max", "mlx4_0 hca_handle=2"},
           {"misc.max", "sev max\nsev_es max", "sev max\nsev_es 4"},
           {"cgroup.freeze", "0", "1"},
       }) {
    EXPECT_FALSE(restricts(file, none)) << file;
    EXPECT_TRUE(restricts(file, some)) << file;
  }
  EXPECT_FALSE(restricts("memory.current", "4096"));
  EXPECT_FALSE(restricts("cpu.max.burst", "0"));
  EXPECT_FALSE(restricts("child.max/memory.max", "4096"));
  EXPECT_FALSE(check_no_limit({.unified = true}, top_ + "/gone"));
}

TEST_F(LimitFiles, OnV1OnlyAControllerThatIsMountedWithCpusetCounts) {
  EXPECT_FALSE(restricts("cpuset.cpus", "0", /*unified=*/false));
  EXPECT_FALSE(restricts("tasks", "1", /*unified=*/false));
  EXPECT_TRUE(restricts("devices.list", "c 1:3 rwm", /*unified=*/false));
}

TEST_F(LimitFiles, NotEvenRootLeavesAnAncestorsLimit) {
  write("/user.slice/memory.max", "4096");
  write("/user.slice/session.scope/memory.max", "max");
  const Result<CarriedLimits> left = may_leave(
      {.unified = true, .mount = top_}, top_ + "/user.slice/session.scope", top_ + "/jobs", true);
  ASSERT_FALSE(left);
  EXPECT_TRUE(contains(left.error().message, "user.slice, whose memory.max"))
      << left.error().message;
}

TEST_F(LimitFiles, TheTightestTaskLimitAndTheNumaNodesGoAlong) {
  write("/pids.max", "5");  // it holds for the jobs too
  write("/jobs/cpuset.mems.effective", "0-3");
  write("/user.slice/pids.max", "100");
  write("/user.slice/cpuset.mems.effective", "0-1");
  write("/user.slice/session.scope/pids.max", "max");
  const CarriedLimits limits = carried_limits({.unified = true, .mount = top_},
                                              top_ + "/user.slice/session.scope", top_ + "/jobs");
  EXPECT_EQ(limits.max_tasks, 100);
  EXPECT_EQ(limits.mems, cpus("0-1"));
  EXPECT_TRUE((CarriedLimits{cpus("1"), 100}).is_as_strict_as(limits));
  EXPECT_FALSE((CarriedLimits{cpus("1"), 101}).is_as_strict_as(limits));
  EXPECT_FALSE((CarriedLimits{cpus("1-2"), 100}).is_as_strict_as(limits));
  EXPECT_FALSE((CarriedLimits{{}, 100}).is_as_strict_as(limits));
}

TEST_F(LimitFiles, AResizeKeepsToTheNumaNodesThatEveryProcessCameWith) {
  write("/grant-1/cpuset.mems.effective", "1");
  const Hierarchy hierarchy{.unified = true, .mount = top_};
  const std::string grant = top_ + "/grant-1";
  EXPECT_EQ(within_mems_limit(grant, cpus("3")), cpus("3"));
  for (const char* limit : {"0-2", "1-3", "4"})  // the last one is of a grant that root overrules
    ASSERT_TRUE(keep_mems_limit(hierarchy, grant, cpus(limit)));
  EXPECT_EQ(within_mems_limit(grant, cpus("2-3")), cpus("2"));
  EXPECT_EQ(within_mems_limit(grant, cpus("3")), cpus("1-2"));
  EXPECT_EQ(within_mems_limit(grant, {}), CpuSet());
}

// Real programs on real cgroups of v2, which a host with v1 mounts beside its other hierarchies.
class BpfPrograms : public testing::Test {
 protected:
  void SetUp() override {
    if (geteuid() != 0) return lacks("root");
    const std::string mount =
        exists("/sys/fs/cgroup/unified") ? "/sys/fs/cgroup/unified" : "/sys/fs/cgroup";
    const std::string top = fmt::format("{}/bindd-test-{}", mount, getpid());
    if (!exists(mount + "/cgroup.controllers") || mkdir(top.c_str(), 0755) != 0)
      return lacks("a writable hierarchy of cgroup v2");
    top_ = top;
    for (const char* name : {"/jobs", "/user.slice", "/user.slice/session.scope"})
      ASSERT_EQ(mkdir((top_ + name).c_str(), 0755), 0);
  }
  void TearDown() override { EXPECT_TRUE(top_.empty() || remove_cgroup(top_)); }

  // The program denies everything, and ends with the cgroup.
  static void attach_program(const std::string& directory, bpf_prog_type type, bpf_attach_type hook,
                             uint32_t flags = BPF_F_ALLOW_MULTI) {
    const std::array<bpf_insn, 2> code{
        {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}}};
    bpf_attr call;
    std::memset(&call, 0, sizeof call);
    call.prog_type = type;
    call.expected_attach_type = hook;
    call.insn_cnt = code.size();
    call.insns = reinterpret_cast<uintptr_t>(code.data());
    call.license = reinterpret_cast<uintptr_t>("");
    const UniqueFd program(syscall(SYS_bpf, BPF_PROG_LOAD, &call, sizeof call));
    ASSERT_TRUE(program) << std::strerror(errno);
    const UniqueFd cgroup(open(directory.c_str(), O_RDONLY | O_CLOEXEC));
    std::memset(&call, 0, sizeof call);
    call.target_fd = cgroup.get();
    call.attach_bpf_fd = program.get();
    call.attach_type = hook;
    call.attach_flags = flags;
    ASSERT_EQ(syscall(SYS_bpf, BPF_PROG_ATTACH, &call, sizeof call), 0) << std::strerror(errno);
  }

  // Why a process of the session stays, or nothing.
  std::string objection(bool privileged) const {
    const Result<CarriedLimits> left =
        may_leave({.unified = true, .mount = top_}, top_ + "/user.slice/session.scope",
                  top_ + "/jobs", privileged);
    return left ? "" : left.error().message;
  }

  // The devices that this user opens from this cgroup.
  std::string opened(const std::string& cgroup, uid_t user) const {
    const Child process([&] {
      std::string names;
      if (!move_process(getpid(), top_ + cgroup) || setresuid(user, user, user) != 0) return;
      for (const std::string name : {"null", "zero", "full"}) {
        if (!exists("/dev/" + name)) names += "no ";
        if (UniqueFd(open(("/dev/" + name).c_str(), O_RDONLY | O_CLOEXEC))) names += name + ";";
      }
      write_all(STDOUT_FILENO, names + "\n");
    });
    return process.read_line();
  }

  const dev_t zero_ = makedev(1, 5);
  const dev_t full_ = makedev(1, 7);
  std::string top_;
};

TEST_F(BpfPrograms, AGrantsOwnProgramIsReplacedByNameAndKeepsNobodyIn) {
  const std::string session = "/user.slice/session.scope";
  ASSERT_TRUE(attach_device_program(top_ + session, kGrantProgram, {{zero_, full_}}));
  EXPECT_EQ(opened(session, 0), "null;");
  EXPECT_EQ(objection(false), "");
  ASSERT_TRUE(attach_device_program(top_ + session, kGrantProgram, {{zero_}}));
  EXPECT_EQ(opened(session, 0), "null;full;");
  ASSERT_TRUE(detach_device_program(top_ + session, "another"));
  EXPECT_TRUE(has_device_program(top_ + session, kGrantProgram));
  ASSERT_TRUE(detach_device_program(top_ + session, kGrantProgram));
  EXPECT_EQ(opened(session, 0), "null;zero;full;");
}

TEST_F(BpfPrograms, APassIsForOneUserOrForACgroupAndAllBelowIt) {
  struct stat slice{};
  ASSERT_EQ(stat((top_ + "/user.slice").c_str(), &slice), 0);
  DeviceRules rules{{zero_, full_}, {{.user = 0}, {.user = 7, .devices = DeviceNumbers{zero_}}}};
  // A container does not know how deep its own root is.
  for (int depth = 2; depth < 300; ++depth)
    rules.passes.push_back(
        {.cgroup = DevicePass::Cgroup{slice.st_ino, depth}, .devices = DeviceNumbers{full_}});
  const Result<> attached = attach_device_program(top_, "fence", rules);
  ASSERT_TRUE(attached) << attached.error().message;
  EXPECT_EQ(opened("/jobs", 0), "null;zero;full;");
  EXPECT_EQ(opened("/jobs", 7), "null;zero;");
  EXPECT_EQ(opened("/jobs", 8), "null;");
  EXPECT_EQ(opened("/user.slice/session.scope", 8), "null;full;");
}

TEST_F(BpfPrograms, NoProgramGoesBelowOneThatItWouldOverride) {
  attach_program(top_ + "/user.slice", BPF_PROG_TYPE_CGROUP_DEVICE, BPF_CGROUP_DEVICE,
                 BPF_F_ALLOW_OVERRIDE);
  EXPECT_FALSE(attach_device_program(top_ + "/user.slice/session.scope", kGrantProgram, {{zero_}}));
  EXPECT_EQ(opened("/user.slice/session.scope", 0), "no no no ");
}

TEST_F(BpfPrograms, AnAncestorsDeviceProgramKeepsEverybodyIn) {
  EXPECT_EQ(objection(false), "");
  attach_program(top_ + "/user.slice", BPF_PROG_TYPE_CGROUP_DEVICE, BPF_CGROUP_DEVICE);
  EXPECT_TRUE(contains(objection(false), "restricts its devices")) << objection(false);
  EXPECT_EQ(objection(true), objection(false));
}

TEST_F(BpfPrograms, SoDoesAFirewall) {
  attach_program(top_ + "/user.slice", BPF_PROG_TYPE_CGROUP_SKB, BPF_CGROUP_INET_EGRESS);
  EXPECT_TRUE(contains(objection(false), "restricts its sockets")) << objection(false);
}

TEST_F(BpfPrograms, AProgramThatHoldsForTheJobsTooIsNotLost) {
  attach_program(top_, BPF_PROG_TYPE_CGROUP_DEVICE, BPF_CGROUP_DEVICE);
  EXPECT_EQ(objection(false), "");
}

TEST_F(BpfPrograms, AnAgentThatCannotListThemMovesNobody) {
  const Child agent([&] {
    if (setresuid(65534, 65534, 65534) == 0) write_all(STDOUT_FILENO, objection(false) + "\n");
  });
  EXPECT_TRUE(contains(agent.read_line(), "CAP_NET_ADMIN"));
}

}  // namespace
}  // namespace bindd
