#include <gtest/gtest.h>

#include "agent/ledger/binding_json.h"
#include "agent/ledger/journal.h"

namespace bindd {
namespace {

Binding holding(GrantNumber grant, int first, int last, GrantNumber parent = kNoParent) {
  return {.grant = grant,
          .parent = parent,
          .key = {std::to_string(grant)},
          .cpus = CpuSet::range(first, last)};
}

std::string put_line(const Binding& binding) {
  const Binding* const one = &binding;
  return journal_put({&one, 1});
}

TEST(Ledger, KeepsCpusThatASecondHolderStillHas) {
  Ledger ledger;
  ledger.put(holding(1, 0, 3));
  ledger.put(holding(2, 2, 5));
  ledger.drop(1);
  EXPECT_EQ(ledger.held_on(kNoParent), CpuSet::range(2, 5));
}

TEST(Ledger, ChildrenCompeteOnlyWithEachOther) {
  Ledger ledger;
  ledger.put(holding(1, 0, 3));
  ledger.put(holding(2, 0, 1, 1));
  EXPECT_EQ(ledger.held_on(1), CpuSet::range(0, 1));
  ledger.drop(2);
  EXPECT_TRUE(ledger.held_on(1).empty());
  EXPECT_EQ(ledger.held_on(kNoParent), CpuSet::range(0, 3));
}

// Every later release must read this text as it is.
constexpr std::string_view kVersion1Record =
    R"({"grant":7,"parent":3,"job":"10[2].n","source":"pbs",
  "creator":1,"owner":1000,"attempt":2,"asked":{"bamount":"2"},"chosen":"0-3","overlap":true,
  "implicit":true,"counted":[4,true],"request":{"bamount":"2","bunit":"T"},"changed":["x"],
  "cpus":"0-3","slots":["0-1"],"relaxed":["bnear"],"unbound":"observing","run":true,
  "anchor_process":[12,34],"anchor_cgroup":"/a","expires":5,"since":6,"walltime_ends":7,
  "suspended_at":8,"ended":true,"reservation":[9,10,[11]],"enforcement":"cgroup","cgroup":"/b",
  "in_place":true,"original_cpus":"0-7","processes":[[56,78]],"warning":"w"})";

TEST(Journal, ReadsAndWritesEveryFieldOfVersion1) {
  const json::object record = *parse_json_object(kVersion1Record);
  const Result<Binding> binding = from_record(record);
  ASSERT_TRUE(binding);
  EXPECT_EQ(binding->key, (JobKey{"10[2].n", "pbs", 1}));
  EXPECT_EQ(binding->anchor.process, (ProcessId{12, 34}));
  EXPECT_EQ(to_record(*binding), record);
  EXPECT_EQ(journal_drop(7), "ae7ba9d2 {\"drop\":[7]}\n");
}

TEST(Journal, KeepsEveryWholeLineWhereverItIsCut) {
  const std::vector<std::string> lines = {journal_header("boot", 1), put_line(holding(1, 0, 1)),
                                          put_line(holding(2, 2, 3)), journal_drop(1)};
  const std::vector<size_t> bindings_after = {0, 0, 1, 2};
  std::string text;
  for (size_t line = 0; line < lines.size(); ++line) {
    for (size_t kept = 1; kept < lines[line].size() - 1; ++kept) {
      const JournalContents contents = read_journal(text + lines[line].substr(0, kept));
      EXPECT_FALSE(contents.damage.empty());
      EXPECT_EQ(contents.bindings.size(), bindings_after[line]);
    }
    text += lines[line];
  }
  const JournalContents whole = read_journal(text);
  EXPECT_EQ(whole.damage, "");
  EXPECT_EQ(whole.next_grant, 3);
  EXPECT_EQ(whole.bindings.size(), 1);
}

TEST(Journal, SkipsALineWithAnyByteChanged) {
  const std::string line = put_line(holding(1, 0, 1));
  for (size_t at = 0; at + 1 < line.size(); ++at) {
    std::string changed = line;
    changed[at] ^= 1;
    const JournalContents contents =
        read_journal(journal_header("boot", 1) + changed + put_line(holding(2, 2, 3)));
    EXPECT_FALSE(contents.damage.empty()) << at;
    EXPECT_EQ(contents.bindings.size(), 1) << at;
  }
}

}  // namespace
}  // namespace bindd
