#include <gtest/gtest.h>

#include "agent/api/framing.h"
#include "agent/api/varlink.h"
#include "agent/config/config.h"

namespace bindd {
namespace {

using namespace std::string_literals;

struct Rejected {
  std::string input;
  std::string message;
};

template <typename Parse>
void expect_rejected(const std::vector<Rejected>& table, Parse parse) {
  for (const auto& [input, message] : table) {
    const auto parsed = parse(input);
    ASSERT_FALSE(parsed) << input;
    EXPECT_NE(parsed.error().message.find(message), std::string::npos) << parsed.error().message;
  }
}

TEST(Framing, FindsMessagesHoweverTheBytesArrive) {
  const std::string stream = "one\0\0three\0"s;
  for (size_t step = 1; step <= stream.size(); ++step) {
    FrameReader frames;
    std::vector<std::string> messages;
    for (size_t at = 0; at < stream.size(); at += step) {
      frames.feed(stream.substr(at, step));
      while (const auto message = *frames.next()) messages.emplace_back(*message);
    }
    EXPECT_EQ(messages, (std::vector<std::string>{"one", "", "three"})) << step;
  }
}

TEST(Framing, TakesAMessageAtTheLimitAndRefusesOneByteMore) {
  FrameReader frames;
  frames.feed(std::string(kLargestRequest, 'x') + '\0');
  EXPECT_EQ((*frames.next())->size(), kLargestRequest);
  frames.feed(std::string(kLargestRequest + 1, 'x'));
  EXPECT_FALSE(frames.next());
}

TEST(Varlink, NamesWhatIsWrongWithACall) {
  expect_rejected({{"", "not valid JSON"},
                   {"[]", "a JSON object"},
                   {"{}", "method"},
                   {R"({"method":"a.B"} x)", "column 18"},
                   {R"({"method":"a.B","parameters":3})", "parameters"},
                   {R"({"method":"a.B","parameters":{"job":1,"job":2}})", "'job' is repeated"},
                   {"{\"method\":\"\xff\"}", "not valid JSON"},
                   {"{\"a\":" + std::string(32, '['), "32 levels"}},
                  open_envelope);
}

TEST(Varlink, AnErrorKeepsItsKindAndText) {
  for (const ErrorKind kind : {ErrorKind::kBusy, ErrorKind::kNever, ErrorKind::kInvalid,
                               ErrorKind::kNotFound, ErrorKind::kDenied, ErrorKind::kEnforcement}) {
    std::string message = encode_reply(to_reply(Error{kind, "why"}));
    message.pop_back();
    std::optional<Failure> failure;
    const Error back = open_reply(message, failure).error();
    EXPECT_EQ(back.kind, kind);
    EXPECT_EQ(back.message, "why");
  }
}

TEST(Config, AsPeopleSaveItMeansWhatTheCleanFormMeans) {
  const auto clean = parse_config(
      R"({"reserved_cpus":"0-1","allow_users":true,"defaults":{"bamount":2,"btype":"host"}})");
  const auto saved = parse_config(
      "\xef\xbb\xbf// ours\r\n{\r\n \"reserved_cpus\": [0, 1], /* yes */ \"allow_users\": "
      "\"yes\",\r\n"
      " \"defaults\": \"bamount=2; btype=HOST\",\r\n} // end");
  ASSERT_TRUE(clean && saved);
  EXPECT_EQ(to_json(*saved), to_json(*clean));
  EXPECT_EQ(clean->reserved_cpus, CpuSet::range(0, 1));
}

TEST(Config, MayBeUtf16) {
  std::string saved = "\xff\xfe";
  for (const char letter : R"({"reserved_cpus":"0-1"})"s) saved += {letter, '\0'};
  const auto config = parse_config(saved);
  ASSERT_TRUE(config);
  EXPECT_EQ(config->reserved_cpus, CpuSet::range(0, 1));
}

TEST(Config, ReadsBackWhatItPrints) {
  const auto config = parse_config(R"({"verifier":"/v","efficiency_cpus":"","default_unit":"et",
      "policies":{"Mine":{"bsoft":true}},"adapters":{"timeout":0.25}})");
  ASSERT_TRUE(config);
  EXPECT_EQ(config->adapters.timeout, 250);
  EXPECT_TRUE(config->policies.contains("mine"));
  EXPECT_EQ(to_json(*parse_config(json::serialize(to_json(*config)))), to_json(*config));
}

TEST(Config, HasTheBuiltInPoliciesUnlessTheyAreRemoved) {
  for (const char* name : {"energy", "thermal", "cache", "bandwidth"}) {
    EXPECT_FALSE(default_config().policies.at(name).empty());
  }
  EXPECT_FALSE(parse_config(R"({"policies":{"cache":null}})")->policies.contains("cache"));
}

TEST(Config, NamesTheKeyThatIsWrong) {
  expect_rejected(
      {{R"({"reserved_cpu":"0"})", "'reserved_cpu'; the nearest valid one is 'reserved_cpus'"},
       {R"({"adapters":{"timout":3}})", "'adapters.timeout'"},
       {R"({"fence":false,"fence":true})", "'fence' is repeated"},
       {"", "the file is empty"},
       {" \r\n", "the file is empty"},
       {R"({"fence":true})", "needs reserved_cpus"},
       {R"({"enabled":"maybe"})", "enabled: 'maybe' is not true or false"},
       {R"({"scheduler_cpu":"socket"})", "is not one of core thread"},
       {R"({"defaults":{"bsort":"Q"}})", "defaults.bsort: 'Q'"},
       {R"({"defaults":{"bpolicy":"nope"}})", "'nope' is not one of the policies"},
       {R"({"overrides":{"parent":"x"}})", "overrides.parent"},
       {R"({"verifier":"check.sh"})", "absolute path"},
       {"{\n\"enabled\": true\n\"observe\": true}", "line 3, column 1"}},
      parse_config);
}

}  // namespace
}  // namespace bindd
