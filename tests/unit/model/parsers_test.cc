// What each parser accepts, with its clean form, and what it rejects, with a part of its message.
#include <gtest/gtest.h>

#include <cstdlib>
#include <ctime>
#include <random>
#include <set>

#include "agent/base/text.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {
namespace {

using Table = std::initializer_list<std::pair<std::string_view, std::string_view>>;
using Cleaner = Result<std::string> (*)(std::string_view);

void expect_accepts(Cleaner clean, Table table) {
  for (const auto& [text, expected] : table) {
    const auto result = clean(text);
    EXPECT_EQ(result ? *result : result.error().message, expected) << text;
  }
}

void expect_rejects(Cleaner clean, Table table) {
  for (const auto& [text, expected] : table) {
    const auto result = clean(text);
    EXPECT_FALSE(result) << text;
    EXPECT_NE(result.error().message.find(expected), std::string::npos) << result.error().message;
  }
}

Result<std::string> clean_cpus(std::string_view text) {
  BINDD_ASSIGN(const CpuSet cpus, CpuSet::parse(text));
  return cpus.to_string();
}

TEST(CpuList, Accepts) {
  expect_accepts(clean_cpus, {{"", ""},
                              {"0,1", "0-1"},
                              {" 8 , 0 - 3\r\n", "0-3,8"},
                              {"5-5,007", "5,7"},
                              {"0-7:2,9-10:5,20-21:1", "0,2,4,6,9,20-21"},
                              {"60-130,0-61", "0-130"},
                              {"1048575", "1048575"}});
}

TEST(CpuList, Rejects) {
  expect_rejects(clean_cpus, {{"3-1", "backwards"},
                              {"0-7:0", "a stride"},
                              {"3:2", "a stride"},
                              {"0-999999:1,0-999999:1", "strides name more than"},
                              {"-1", "'-1'"},
                              {"1-", "'1-'"},
                              {"1,,2", "comma"},
                              {"1 2", "'1 2'"},
                              {"0x3", "'0x3'"},
                              {"1-2-3", "'1-2-3'"},
                              {"0-99999999999999999999", "1048575"},
                              {"\x1b", "\\x1b"}});
}

TEST(CpuSet, WritesMasksAsHwlocDoes) {
  EXPECT_EQ(CpuSet().to_mask(), "0x0");
  EXPECT_EQ(CpuSet::parse("0-1,5")->to_mask(), "0x00000023");
  EXPECT_EQ(CpuSet::parse("96")->to_mask(), "0x00000001,,,0x0");
  const CpuSet high = CpuSet::range(129, 129);
  EXPECT_EQ(std::vector(high.words().begin(), high.words().end()),
            (std::vector<uint64_t>{0, 0, 2}));
  EXPECT_EQ(CpuSet::from_words(high.words()), CpuSet::range(129, 129));
}

TEST(CpuSet, AgreesWithAnOrderedSet) {
  std::mt19937 random(1);
  CpuSet cpus;
  std::set<int> expected;
  for (int step = 0; step < 3000; ++step) {
    const int first = static_cast<int>(random() % 400);
    const int last = first + static_cast<int>(random() % 150);
    const CpuSet other = CpuSet::range(first, last);
    const auto in_other = [&](int cpu) { return cpu >= first && cpu <= last; };
    const auto shared = std::count_if(expected.begin(), expected.end(), in_other);
    ASSERT_EQ(cpus.intersects(other), shared > 0);
    ASSERT_EQ(cpus.contains(other), shared == other.size());
    const auto operation = random() % 5;
    if (operation <= 1) {
      cpus |= other;
      for (int cpu = first; cpu <= last; ++cpu) expected.insert(cpu);
    } else if (operation == 2) {
      cpus.erase(first);
      expected.erase(first);
    } else {
      cpus = operation == 3 ? cpus - other : cpus & other;
      std::erase_if(expected, [&](int cpu) { return in_other(cpu) == (operation == 3); });
    }
    std::set<int> members;
    for (const int cpu : cpus) members.insert(cpu);
    ASSERT_EQ(members, expected);
    ASSERT_EQ(cpus.empty(), expected.empty());
    ASSERT_EQ(cpus.last(), expected.empty() ? -1 : *expected.rbegin());
    ASSERT_EQ(*CpuSet::parse(cpus.to_string()), cpus);
  }
}

Result<std::string> clean_request(std::string_view word) {
  PartialRequest text;
  BINDD_TRY(text.set("binding", word));
  BINDD_TRY(text.checked());
  return text.to_string();
}

TEST(Request, Accepts) {
  expect_accepts(clean_request,
                 {
                     {"", ""},
                     {"bunit=x;bamount=+02 BTYPE=HOST\r", "bamount=2,btype=host,bunit=X"},
                     {" -bamount = 2 ,, ", "bamount=2"},
                     {"'bunit=cc,bstrategy=Packed'", "bstrategy=pack,bunit=C"},
                     {"bunit=EC,bunit=e", "bunit=E"},
                     {"bnear=GPU:0,gpu:1,allowed=3,1,2", "allowed=1-3,bnear=gpu:0,gpu:1"},
                     {"bsort=sX,bstart=x,bstop=S,bwithin=n", "bsort=sX,bstart=x,bstop=S,bwithin=N"},
                     {"bfilter=NONE,bsort=none,bstart=", "bfilter=,bsort=,bstart="},
                     {"bamount=1,bsoft", "bamount=1,bsoft=true"},
                     {"bunit=Thread,bwithin=numa", "bunit=T,bwithin=N"},
                     {"bunit=cores,bwithin=L2,bstrategy=NONE", "bstrategy=pack,bunit=C,bwithin=Y"},
                     {"bsort=socket,l3,bstart=l3,bstop=socket", "bsort=SX,bstart=X,bstop=S"},
                     {"bunit=socket,allowed=0-7:2", "allowed=0,2,4,6,bunit=S"},
                     {"walltime=1h0.05s", "walltime=3600.050"},
                 });
}

TEST(Request, Rejects) {
  expect_rejects(clean_request,
                 {
                     {"bsort=SQ", "-bsort: 'Q' is not one of N S X Y C E"},
                     {"bsort=Ss", "'s' comes twice"},
                     {"bsort=T", "'T'"},
                     {"bstart=SX", "one letter"},
                     {"bwithin=C", "N S X Y"},
                     {"bunit=EE", "-bunit: 'EE'"},
                     {"bunit=", "-bunit: ''"},
                     {"bamount=-1", "whole number"},
                     {"bamount=1.5", "whole number"},
                     {"slots=0", "1 to 65536"},
                     {"slots=65537", "1 to 65536"},
                     {"bfilter=SC1", "'1'"},
                     {"bstrategy=tidy", "pack tight spread"},
                     {"bammount=2", "did you mean bamount?"},
                     {"linear:2", "NAME=VALUE"},
                     {"linear:4", "write bamount=4,bunit=core"},
                     {"env striding:2:4", "bamount=2,bunit=core,bstrategy=spread,binstance=env"},
                     {"explicit:0,0:1,0:1,1", "bamount=3,bunit=core,allowed=LIST"},
                     {"colour=red", "'man bindd-request' lists them"},
                     {"bwithin=core", "'core' is not one of numa socket l3 l2"},
                     {"binding=bunit=C", "not a request option"},
                     {"bamount=1,bamount=2", "given twice, as '1' and as '2'"},
                     {"bmem=local,binstance=env", "-bmem local contradicts -binstance env"},
                 });
}

TEST(Request, ABadWordChangesNothing) {
  PartialRequest text;
  EXPECT_FALSE(text.set("binding", "bamount=2,bunit=Q"));
  EXPECT_TRUE(text.empty());
}

TEST(Request, DefaultsFillGapsAndOverridesWin) {
  PartialRequest text;
  PartialRequest site;
  ASSERT_TRUE(text.set("binding", "bamount=2,bsort=S") && site.set("binding", "bamount=3,bunit=T"));
  text.fill_gaps_from(site);
  EXPECT_EQ(binding_word(*text.checked()),
            "bamount=2,binstance=set,bsort=S,bstrategy=pack,btype=slot,bunit=T");
  text.override_with(site);
  EXPECT_EQ(text.to_string(), "bamount=3,bsort=S,bunit=T");
}

Result<std::string> clean_size(std::string_view text) {
  BINDD_ASSIGN(const int64_t bytes, parse_size(text));
  return format_size(bytes);
}

TEST(Size, Accepts) {
  EXPECT_EQ(*parse_size("8G"), int64_t{8} << 30);
  expect_accepts(clean_size, {{"0", "0"},
                              {"0G", "0"},
                              {" 8 gb\r", "8G"},
                              {"1.5GiB", "1536M"},
                              {"8Gi", "8G"},
                              {".5T", "512G"},
                              {"2048m", "2G"},
                              {"1.1G", "1127M"},
                              {"1K", "1M"},
                              {"1024T", "1P"}});
}

TEST(Size, Rejects) {
  expect_rejects(clean_size, {{"", "''"},
                              {"8", "with a unit"},
                              {"G", "'G'"},
                              {"-1G", "'-1G'"},
                              {"1,5G", "'1,5G'"},
                              {"1.2.3G", "'1.2.3G'"},
                              {"1e3M", "'1e3M'"},
                              {"8Gbit", "'8Gbit'"},
                              {"99999999999999999999G", "limit of 1P"}});
}

Result<std::string> clean_duration(std::string_view text) {
  BINDD_ASSIGN(const Milliseconds length, parse_duration(text));
  return format_duration(length);
}

TEST(Duration, Accepts) {
  expect_accepts(clean_duration, {{"90", "1m30s"},
                                  {"0", "0s"},
                                  {"0.5", "500ms"},
                                  {"1.5", "1.5s"},
                                  {"59.999", "59.999s"},
                                  {" 1H 30min\r", "1h30m"},
                                  {"1.5d", "1d12h"},
                                  {"48:00:01", "2d"},
                                  {"2-04:00:00", "2d4h"}});
}

TEST(Duration, Rejects) {
  expect_rejects(clean_duration, {{"", "''"},
                                  {"-1", "'-1'"},
                                  {"10:30", "01:30:00"},
                                  {"1m1h", "'1m1h'"},
                                  {"1h30", "'1h30'"},
                                  {"1e3", "'1e3'"},
                                  {"nan", "'nan'"},
                                  {"36526d", "100 years"}});
}

Result<std::string> clean_time(std::string_view text) {
  BINDD_ASSIGN(const Milliseconds time, parse_time(text, 1'000'000'000'000));
  return format_time(time);
}

TEST(Time, Accepts) {
  setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
  tzset();
  expect_accepts(clean_time, {
                                 {"NOW", "2001-09-09T01:46:40Z"},
                                 {"+2h", "2001-09-09T03:46:40Z"},
                                 {"2028-02-29T08:00:00.25Z", "2028-02-29T08:00:00Z"},
                                 {"2030-01-31 08:00 -05:30", "2030-01-31T13:30:00Z"},
                                 {"20300131T080000+01", "2030-01-31T07:00:00Z"},
                                 {"2030-07-01T08:00", "2030-07-01T06:00:00Z"},
                                 {"2030-01-02", "2030-01-01T23:00:00Z"},
                             });
}

TEST(Time, KeepsMilliseconds) {
  EXPECT_EQ(*parse_time("1970-01-01T00:00:01.5Z", 0), 1500);
  EXPECT_EQ(*parse_time("1970-01-01 01:00:01,0259 +0100", 0), 1025);
  EXPECT_EQ(*parse_time("19700101T0001 UTC", 0), 60'000);
}

TEST(Time, Rejects) {
  expect_rejects(clean_time, {{"tomorrow", "+2h"},
                              {"+", "duration"},
                              {"2030-02-29", "not a time"},
                              {"2030-01-01T25:00", "not a time"},
                              {"2030-01-01T08:00Z+01", "not a time"},
                              {"2030-01-01T08:100", "not a time"},
                              {"2030-01-01T130", "not a time"},
                              {"2030-01-01T08:00+24:00", "not a time"},
                              {"30-01-02", "not a time"},
                              {"2030-1-1", "not a time"}});
}

Result<std::string> clean_host(std::string_view text) {
  BINDD_ASSIGN(const Host host, parse_topology_string(text));
  return fmt::format("{} {}", host.topology->to_string(host.held), host.held);
}

TEST(TopologyString, Accepts) {
  expect_accepts(clean_host, {{"C", "C "},
                              {" SCTTEE\r\n", "SCTTEE "},
                              {"SCtCT", "ScC 0"},
                              {"sCTTSCtT", "scttSCtT 0-2"},
                              {"SXcTTXCtt", "sxcttxctt 0-3"},
                              {"SXNCNCSC", "SXNCNCSC "},
                              {"NSCYcCSYCC", "NSCYcCSYCC 1"}});
}

TEST(TopologyString, Rejects) {
  const std::string too_large(kMaxThreads + 1, 'C');
  expect_rejects(clean_host, {{"", "empty"},
                              {"SCQ", "'Q' at letter 3"},
                              {"S C", "' ' at letter 2"},
                              {"STT", "thread at letter 2"},
                              {"SSC", "S at letter 1"},
                              {"SCS", "S at letter 3"},
                              {"NSCSNC", "S at letter 4"},
                              {too_large, "65536"}});
  EXPECT_TRUE(parse_topology_string(too_large.substr(1)));
}

}  // namespace
}  // namespace bindd
