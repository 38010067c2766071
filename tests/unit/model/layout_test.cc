// Text in the columns of a terminal.
#include "agent/base/layout.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "agent/base/text.h"
#include "agent/model/cpu_set.h"

namespace bindd {
namespace {

using enum Table::Style;

void expect_whole(const std::string& text, const std::vector<std::string>& values, int width) {
  const std::vector<std::string_view> shown = words_of(text);
  for (const std::string& value : values) {
    for (const std::string_view word : words_of(value))
      EXPECT_NE(std::ranges::find(shown, word), shown.end()) << word << " in\n" << text;
  }
  for (const std::string_view line : split(text, '\n'))
    EXPECT_LE(display_width(line), width) << text;
}

TEST(Layout, WordsAgreeWithTheirCount) {
  EXPECT_EQ(count_of(0, "core"), "0 cores");
  EXPECT_EQ(count_of(1, "core"), "1 core");
  EXPECT_EQ(count_of(2, "free GPU"), "2 free GPUs");
  EXPECT_EQ(cpus_are(CpuSet::range(3, 3), "held"), "CPU 3 is held");
  EXPECT_EQ(cpus_are(CpuSet::range(3, 4), "held"), "CPUs 3-4 are held");
}

TEST(Layout, AListBreaksOnlyWhereItFillsALine) {
  EXPECT_EQ(hanging("a: ", "CPUs 0-3,8-11", 12), "a: CPUs\n   0-3,8-11\n");
  EXPECT_EQ(hanging("a: ", "0-3,8-11,16-19", 12), "a: 0-3,8-11,\n   16-19\n");
}

TEST(Layout, OnlyAWordThatIsWiderThanTheScreenIsBroken) {
  EXPECT_EQ(hanging("path: ", "/sys/fs/cg ok", 12), "path: \n  /sys/fs/cg\n      ok\n");
  EXPECT_EQ(hanging("a: ", "SCCCCSCCCC", 8), "a: SCCCC\n   SCCCC\n");
}

TEST(Layout, OneLongIdDoesNotWidenEveryRow) {
  Table table({{"JOB", kWrapped}, {"CPUS", kWrapped}, {"AGE", kRight}});
  table.add({"a-job-with-a-very-long-id", "0-3", "5s"});
  table.add({"b", "4", "10s"});
  EXPECT_EQ(table.to_string(26),
            "JOB              CPUS  AGE\n"
            "a-job-with-a-very-long-id\n"
            "                 0-3    5s\n"
            "b                4     10s\n");
}

TEST(Layout, EveryValueStaysWholeAtEveryWidth) {
  const std::vector<std::string> row = {"slurm:1234567",
                                        "  a-step-with-a-very-long-id",
                                        "2x4 C tight bmem=interleave",
                                        "日本語の名前",
                                        "128-255 gpu:0-3",
                                        "lingering"};
  for (int width = 28; width <= 120; ++width) {
    Table table({{"JOB", kWrapped},
                 {"STEP", kWrapped},
                 {"REQUEST", kWrapped},
                 {"USER", kWrapped},
                 {"CPUS", kWrapped},
                 {"STATE", kRight}});
    table.add(row);
    expect_whole(table.to_string(width), row, width);
    expect_whole(hanging("Largest request that fits: ", join(row, " "), width), row, width);
  }
}

}  // namespace
}  // namespace bindd
