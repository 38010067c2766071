#include <gtest/gtest.h>

#include "agent/ledger/journal.h"
#include "agent/ledger/record.h"

namespace bindd {
namespace {

Transaction holding(GrantNumber grant, int first, int last, GrantNumber parent = kNoGrant) {
  return {.put = {{{.grant = grant,
                    .key = {std::to_string(grant)},
                    .spec = std::make_shared<Spec>(),
                    .allocation = {{CpuSet::range(first, last)}}},
                   parent}}};
}

std::string put_line(const Transaction& change) {
  return journal_line(JournalKind::kBindings, change);
}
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

// The second release added these keys.
constexpr std::string_view kVersion1Step = R"({"grant":7,"job":"a","cpus":"0-1",
  "slots":[["0",["0000:10:00.0"]],"1"],"gpus":["0000:10:00.0"],"given_gpus":["0000:10:00.0"],
  "since":6,"since_boot":50,"walltime_ends":9,"walltime_ends_boot":53,"suspended_at":8,
  "suspended_at_boot":52,"suspension":4,"awaited":"1","origin_process":[1,2],"origin_mask":"0-7",
  "origin_cgroup":"/c","origin_grant":2,"resized":true,"queued":3,"held_time_offset":-1})";

// Reads a record of version 1, and checks that it is written back as `changes` say: a null is a key
// that is gone, and every other key stays as it was. What is written must read back the same.
void expect_converted(std::string_view text, std::string_view changes) {
  const auto rewritten = [](const json::object& record) {
    Transaction read;
    EXPECT_TRUE(read_holding(record, {.wall = 10, .since_boot = 100}, read));
    return *parse_json_object(read.put.empty() ? to_record(read.reserve.at(0))
                                               : to_record(read.put[0]));
  };
  json::object expected = *parse_json_object(text);
  const json::object written = rewritten(expected);
  expected["version"] = 2;
  const json::object changed = *parse_json_object(changes);
  for (const auto& entry : changed) {
    expected[entry.key()] = entry.value();
    if (entry.value().is_null()) expected.erase(entry.key());
  }
  EXPECT_EQ(written, expected);
  EXPECT_EQ(rewritten(written), written);
}

TEST(Journal, ConvertsEveryFieldOfVersion1) {
  expect_converted(kVersion1Binding, R"({"slots":[{"cpus":"0-1"}],"since":[6,96],
      "walltime_ends":[7,97],"state":"suspended","suspended_at":[8,98],"suspension":-2})");
  expect_converted(kVersion1Lingering, R"({"ended":null,"state":"lingering",
      "unbound":"would_be_refused","refusal":"why"})");
  expect_converted(kVersion1Reservation, R"({"slots":[{"cpus":"0-3"}],"since":[6,96]})");
  expect_converted(kVersion1Step, R"({"slots":[{"cpus":"0","gpus":["0000:10:00.0"]},{"cpus":"1"}],
      "given_gpus":null,"given":{"gpus":["0000:10:00.0"]},"since":[6,50],"since_boot":null,
      "walltime_ends":[9,53],"walltime_ends_boot":null,"state":"suspended_with_parent",
      "suspended_at":[8,52],"suspended_at_boot":null})");
  EXPECT_EQ(put_line({.drop = {7}}), "ae7ba9d2 {\"drop\":[7]}\n");
}

TEST(Journal, ConvertsEverySentenceOfVersion1ToItsCause) {
  const auto cause_of = [](std::string_view sentence) {
    Transaction read;
    EXPECT_TRUE(
        read_holding(json::object{{"grant", 7}, {"job", "a"}, {"unbound", sentence}}, {}, read));
    return read.put.at(0).unbound;
  };
  using enum UnboundCause;
  EXPECT_EQ(cause_of("disabled"), Unbound{kDisabled});
  EXPECT_EQ(cause_of("it asked for no binding"), Unbound{kNotAsked});
  EXPECT_EQ(cause_of("its parent is unbound"), Unbound{kParentUnbound});
  EXPECT_EQ(cause_of("its implicit binding was refused: a"), (Unbound{kImplicitRefused, "a"}));
  EXPECT_EQ(cause_of("its implicit binding does not fit: b"), (Unbound{kImplicitDoesNotFit, "b"}));
}

TEST(Journal, KeepsACgroupsPathThatIsNotUtf8) {
  Transaction change = holding(1, 0, 1);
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
