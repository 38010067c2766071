// The parts that need no controller.
#include <linux/mempolicy.h>
#include <sys/syscall.h>

#include "agent/base/text.h"
#include "agent/client/memory_policy.h"
#include "agent/enforce/cpu_change.h"
#include "agent/enforce/process.h"
#include "cgroup/choose_controller.h"
#include "tests/unit/enforce/real_host.h"

namespace bindd {
namespace {

TEST(ProcessStat, ANameCannotForgeFields) {
  std::string line = "42 (a) Z 1 (b) S 7 8 9";
  for (int field = 7; field <= 52; ++field) line += fmt::format(" {}", field);
  const std::optional<ProcessStat> stat = parse_process_stat(line);
  ASSERT_TRUE(stat);
  EXPECT_EQ(stat->name, "a) Z 1 (b");
  EXPECT_EQ(stat->state, 'S');
  EXPECT_EQ(stat->parent, 7);
  EXPECT_EQ(stat->id, (ProcessId{42, 22}));
  EXPECT_EQ(stat->last_cpu, 39);
  EXPECT_FALSE(parse_process_stat("42 (short) S 1"));
  EXPECT_FALSE(parse_process_stat(""));
}

TEST(CpuChange, CarriesMasksOver) {
  struct Case {
    const char *why, *from, *usable_before, *to, *usable_now, *mask, *slot, *expected;
  };
  for (const Case& test : {
           Case{"a whole job moves", "0-3", "0-3", "8-11", "8-11", "0-3", nullptr, "8-11"},
           Case{"a slot keeps its rank", "0-3", "0-3", "8-11", "8-11", "2-3", "2-3", "10-11"},
           Case{"so does a pinned thread", "0-3", "0-3", "8-11", "8-11", "1", nullptr, "9"},
           Case{"an escape ends in the slot", "0-3", "0-3", "0-3", "0-3", "0-7", "2-3", "2-3"},
           Case{"a thread comes back", "0-1", "0", "0-1", "0-1", "0", nullptr, "0-1"},
           Case{"and to its slot", "0-3", "0,2", "0-3", "0-3", "2", "2-3", "2-3"},
           Case{"a slot is all offline", "0-3", "0-3", "0-3", "0-1", "2-3", "2-3", "0-3"},
           Case{"beyond 1,024 CPUs", "0-1", "0-1", "5000,9000", "5000,9000", "1", nullptr, "9000"},
       }) {
    const CpuChange change{cpus(test.from), cpus(test.usable_before), cpus(test.to),
                           cpus(test.usable_now)};
    const auto slot = test.slot != nullptr ? std::optional(cpus(test.slot)) : std::nullopt;
    EXPECT_EQ(change.next_mask(cpus(test.mask), slot), cpus(test.expected)) << test.why;
  }
}

TEST(CpuChange, FollowsSlotsThatGrow) {
  const CpuSet from = cpus("0-1,4-5");
  const CpuSet to = cpus("0-2,4-6");
  const CpuChange change{
      from, from, to, to, {{cpus("0-1"), cpus("0-2")}, {cpus("4-5"), cpus("4-6")}}};
  EXPECT_EQ(change.next_mask(from, std::nullopt), to);
  EXPECT_EQ(change.next_mask(cpus("4-5"), cpus("4-5")), cpus("4-6"));
  EXPECT_EQ(change.next_mask(cpus("4-5"), std::nullopt), cpus("4-6"));
  EXPECT_EQ(change.next_mask(cpus("5"), cpus("4-5")), cpus("5"));
}

TEST(Hierarchy, TakesPathsAndDirectoriesAsPeopleTypeThem) {
  const Hierarchy v1{.mount = "/sys/fs/cgroup/cpuset", .mounted_path = "/docker/4f"};
  for (const char* name :
       {"a/b", "/a/b/", " /a//./b\n", "/sys/fs/cgroup/cpuset/a/b", "/docker/4f/a/b"}) {
    EXPECT_EQ(*v1.directory(name), "/sys/fs/cgroup/cpuset/a/b") << name;
  }
  EXPECT_FALSE(v1.directory("a/../../b"));
  EXPECT_FALSE(v1.directory("/sys/fs/cgroup/memory/a"));
}

TEST(MemoryPolicy, IsWhatTheKernelThenReports) {
  int mode = 0;
  CpuSet allowed;
  std::vector<uint64_t> words(16);
  if (syscall(SYS_get_mempolicy, &mode, words.data(), 1024, nullptr, MPOL_F_MEMS_ALLOWED) != 0) {
    GTEST_SKIP() << "this kernel or sandbox has no memory policies";
  }
  allowed = CpuSet::from_words(words);
  const Child child([&] {
    for (const MemoryMode wanted :
         {MemoryMode::kPreferred, MemoryMode::kInterleave, MemoryMode::kLocal}) {
      if (!set_own_memory_policy(wanted, allowed)) return;
      syscall(SYS_get_mempolicy, &mode, nullptr, 0, nullptr, 0);
      write_all(STDOUT_FILENO, fmt::format("{}\n", mode));
    }
    char byte = 0;
    while (read(STDIN_FILENO, &byte, 1) > 0) {
    }
  });
  for (const int expected : {int{MPOL_PREFERRED}, int{MPOL_INTERLEAVE}, int{MPOL_BIND}}) {
    EXPECT_EQ(child.read_line(), std::to_string(expected));
  }
  EXPECT_FALSE(set_own_memory_policy(MemoryMode::kLocal, cpus("999")));
}

TEST(ChooseController, NamesTheValidModes) {
  const Result<Enforcers> chosen = choose_controller({.mode = "cpuset"});
  ASSERT_FALSE(chosen);
  EXPECT_EQ(chosen.error().message, "-enforce: 'cpuset' is not one of auto cgroup affinity none");
}

}  // namespace
}  // namespace bindd
