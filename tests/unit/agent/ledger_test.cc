#include <gtest/gtest.h>

#include "agent/ledger/journal.h"
#include "agent/ledger/record.h"

namespace bindd {
namespace {

Change holding(GrantNumber grant, int first, int last, GrantNumber parent = kNoGrant) {
  return {.put = {{{.grant = grant,
                    .key = {std::to_string(grant)},
                    .spec = std::make_shared<Spec>(),
                    .allocation = {{CpuSet::range(first, last)}}},
                   parent}}};
}

std::string put_line(const Change& change) { return journal_line(JournalKind::kBindings, change); }
std::string header() { return journal_snapshot(JournalKind::kBindings, {}, "boot"); }

TEST(Ledger, KeepsCpusThatASecondHolderStillHas) {
  Ledger ledger;
  ledger.apply(holding(1, 0, 3));
  ledger.apply(holding(2, 2, 5));
  ledger.apply({.drop = {1}});
  EXPECT_EQ(ledger.held_below(kNoGrant), CpuSet::range(2, 5));
}

TEST(Ledger, ChildrenCompeteOnlyWithEachOther) {
  Ledger ledger;
  ledger.apply(holding(1, 0, 3));
  ledger.apply(holding(2, 0, 1, 1));
  EXPECT_EQ(ledger.held_below(1), CpuSet::range(0, 1));
  ledger.apply({.drop = {2}});
  EXPECT_TRUE(ledger.held_below(1).empty());
  EXPECT_EQ(ledger.held_below(kNoGrant), CpuSet::range(0, 3));
}

// Every later release must read these as they are.
constexpr std::string_view kVersion1Binding =
    R"({"grant":7,"parent":3,"job":"10[2].n","source":"pbs",
  "creator":1,"owner":1000,"attempt":2,"asked":{"bamount":"2"},"chosen":"0-3","overlap":true,
  "implicit":true,"counted":[4,true],"request":{"bamount":"2","bunit":"T"},"changed":["x"],
  "cpus":"0-3","slots":["0-1"],"relaxed":["bnear"],"unbound":"observing","run":true,"ttl":4,
  "anchor_process":[12,34],"anchor_cgroup":"/a","expires":5,"since":6,"walltime_ends":7,
  "suspended_at":8,"enforcement":"cgroup","cgroup":"/b",
  "in_place":true,"original_cpus":"0-7","processes":[[56,78]],"warning":"w"})";
constexpr std::string_view kVersion1Lingering = R"({"grant":7,"job":"a","ended":true,
  "unbound":"observing; it would be refused: why"})";
constexpr std::string_view kVersion1Reservation =
    R"({"grant":7,"job":"r","cpus":"0-3","slots":["0-3"],"since":6,"reservation":[9,10,[11]]})";

// Reads a record, and checks that it is written back with every key as it was.
Change read_and_written_back(std::string_view text) {
  const json::object record = *parse_json_object(text);
  Change read;
  EXPECT_TRUE(read_holding(record, {.wall = 10, .since_boot = 100}, read));
  json::object written =
      *parse_json_object(read.put.empty() ? to_record(read.reserve.at(0)) : to_record(read.put[0]));
  for (const auto& entry : record) EXPECT_EQ(written[entry.key()], entry.value()) << entry.key();
  return read;
}

TEST(Journal, ReadsAndWritesEveryFieldOfVersion1) {
  const Binding binding = read_and_written_back(kVersion1Binding).put.at(0);
  EXPECT_EQ(binding.key, (JobKey{"10[2].n", "pbs", 1}));
  EXPECT_EQ(binding.lifetime.anchor.process, (ProcessId{12, 34}));
  EXPECT_EQ(binding.since.since_boot, 96);
  EXPECT_EQ(read_and_written_back(kVersion1Lingering).put.at(0).unbound,
            (Unbound{UnboundCause::kWouldBeRefused, "why"}));
  EXPECT_EQ(read_and_written_back(kVersion1Reservation).reserve.at(0).period, (Period{9, 10}));
  EXPECT_EQ(put_line({.drop = {7}}), "ae7ba9d2 {\"drop\":[7]}\n");
}

TEST(Journal, KeepsACgroupsPathThatIsNotUtf8) {
  Change change = holding(1, 0, 1);
  const std::string path = "/a long name, with \"quotes\", \\, \n and caf\xe9";
  change.put[0].presence.cgroup.directory = path;
  const JournalContents contents = read_journal(header() + put_line(change), {});
  ASSERT_EQ(contents.damage, "");
  EXPECT_EQ(contents.ledger.at(1).presence.cgroup.directory, path);
}

TEST(Journal, KeepsEveryWholeLineWhereverItIsCut) {
  const std::vector<std::string> lines = {header(), put_line(holding(1, 0, 1)),
                                          put_line(holding(2, 2, 3)), put_line({.drop = {1}})};
  const std::vector<size_t> bindings_after = {0, 0, 1, 2};
  std::string text;
  for (size_t line = 0; line < lines.size(); ++line) {
    for (size_t kept = 1; kept < lines[line].size() - 1; ++kept) {
      const JournalContents contents = read_journal(text + lines[line].substr(0, kept), {});
      EXPECT_FALSE(contents.damage.empty());
      EXPECT_EQ(contents.ledger.bindings().size(), bindings_after[line]);
    }
    text += lines[line];
  }
  const JournalContents whole = read_journal(text, {});
  EXPECT_EQ(whole.damage, "");
  EXPECT_EQ(whole.ledger.next_grant(), 3);
  EXPECT_EQ(whole.ledger.bindings().size(), 1);
}

TEST(Journal, SkipsALineWithAnyByteChanged) {
  const std::string line = put_line(holding(1, 0, 1));
  for (size_t at = 0; at + 1 < line.size(); ++at) {
    std::string changed = line;
    changed[at] ^= 1;
    const JournalContents contents =
        read_journal(header() + changed + put_line(holding(2, 2, 3)), {});
    EXPECT_FALSE(contents.damage.empty()) << at;
    EXPECT_EQ(contents.ledger.bindings().size(), 1) << at;
  }
}

}  // namespace
}  // namespace bindd
