#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "agent/config/node_description.h"
#include "plugins/slurm/select/chooser.h"
#include "plugins/slurm/select/outlook.h"
#include "plugins/slurm/select/patience.h"
#include "tests/unit/placement/support.h"

namespace bindd::slurm {
namespace {

constexpr const char* kScattered = "0,4,8,12";
constexpr const char* kFull = "0-15";

// A node has two sockets, each with two L3 caches of four cores.
std::unique_ptr<Cluster> load_cluster(const std::string& config) {
  std::string folder = testing::TempDir() + "select-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) throw std::runtime_error("no temporary folder");
  std::ofstream(folder + "/bindd.json") << config;
  std::ofstream(folder + "/slurm-nodes.jsonl")
      << NodeDescription::of("n", occupancy_of(repeat("SXCCCCXCCCC", 2))).line();
  setenv("BINDD_CONFIG", (folder + "/bindd.json").c_str(), 1);
  std::unique_ptr<Cluster> cluster = Cluster::load();
  unsetenv("BINDD_CONFIG");
  std::filesystem::remove_all(folder);
  return cluster;
}

// It only counts, as Slurm does: it takes the first nodes and the first cores that will do.
class CountingSlurm final : public ConsTres {
 public:
  explicit CountingSlurm(const std::vector<std::string>& busy, const std::string& config = "{}")
      : cluster(load_cluster(config)), placer(*cluster) {
    const NodeKind* kind = must(cluster->kind_of("n", {2, 16, 1, 16}));
    for (const std::string& cores : busy)
      all.push_back({kind, cpus(cores), 16 - cpus(cores).size()});
  }

  std::span<const Node> nodes() override { return all; }
  bool has_departures() override { return !departures.empty(); }
  std::optional<Departure> next_departure() override {
    return departed < departures.size() ? std::optional(departures[departed++]) : std::nullopt;
  }
  std::optional<Allocation> allocate(std::span<const Offer> offers, int node_count) override {
    ++calls;
    return last = count_out(offers, node_count, -1);
  }
  std::optional<Allocation> preempt(std::span<const Offer> offers, int count, Victims) override {
    return last = count_out(offers, count, 0);
  }
  std::optional<Forecast> forecast(std::span<const Offer> offers, int node_count) override {
    for (std::time_t time = 0; time <= 100; ++time) {
      if (const std::optional<Allocation> shares = count_out(offers, node_count, time)) {
        Forecast forecast{time};
        for (const Share& share : *shares) forecast.nodes.push_back(share.node);
        return forecast;
      }
    }
    return std::nullopt;
  }

  // "1:4-7 2:0-3" for cores on the nodes 1 and 2, or "waits".
  std::string start(const Job& wanted, bool may_wait = false) {
    job = wanted;
    std::vector<Offer> everything(all.size());
    for (int node = 0; Offer & offer : everything) offer.node = node++;
    const std::optional<Allocation> own = allocate(everything, kAnyNodeCount);
    Chooser chooser(job, *this, placer);
    Verdict verdict = Verdict::kNotNow;
    if (!job.request.empty()) verdict = chooser.start_request(own);
    if (job.request.empty() && own) verdict = chooser.start_plain(*own, [&] { return may_wait; });
    if (verdict == Verdict::kNotNow) return "waits";
    if (verdict == Verdict::kSlurmsOwn) last = own;
    std::vector<std::string> parts;
    for (const Share& share : last.value()) {
      parts.push_back(fmt::format("{}:{}", share.node, share.cores));
    }
    return join(parts, " ");
  }

  // "30 on 1 2", or "never".
  std::string plan(const Job& wanted) {
    job = wanted;
    const std::optional<Forecast> forecast = Chooser(job, *this, placer).forecast_request();
    if (!forecast) return "never";
    std::string text = fmt::format("{} on", forecast->start);
    for (const int node : forecast->nodes) text += fmt::format(" {}", node);
    return text;
  }

  std::unique_ptr<Cluster> cluster;
  Placer placer;
  std::vector<Node> all;
  std::vector<Departure> departures;
  std::map<int, std::time_t> lacks_memory_until;
  std::optional<Allocation> last;
  int calls = 0;

 private:
  CoreSet free_at(const Offer& offer, std::time_t time) const {
    const auto lack = lacks_memory_until.find(offer.node);
    if (lack != lacks_memory_until.end() && time < lack->second) return {};
    CoreSet busy = all[offer.node].busy;
    for (const Departure& departure : departures) {
      for (const Share& share : departure.shares) {
        if (departure.time <= time && share.node == offer.node) busy -= share.cores;
      }
    }
    return offer.cores.value_or(cpus(kFull)) - busy;
  }

  std::optional<Allocation> count_out(std::span<const Offer> unordered, int node_count,
                                      std::time_t time) const {
    std::vector<Offer> offers(unordered.begin(), unordered.end());
    std::ranges::sort(offers, {}, &Offer::node);
    const int fewest = node_count == kAnyNodeCount ? job.min_nodes : node_count;
    const int most = node_count == kAnyNodeCount ? job.max_nodes : node_count;
    Allocation shares;
    int left = job.tasks;
    for (const Offer& offer : offers) {
      const CoreSet free = free_at(offer, time);
      const int position = static_cast<int>(shares.size());
      const int tasks =
          std::min(free.size() / job.cpus_per_task, left - std::max(fewest - position - 1, 0));
      if (tasks <= 0 || (position == most - 1 && tasks < left)) continue;
      shares.push_back({offer.node, {}, tasks});
      for (const int core : free) {
        if (shares.back().cores.size() < tasks * job.cpus_per_task)
          shares.back().cores.insert(core);
      }
      left -= tasks;
    }
    return left == 0 ? std::optional(shares) : std::nullopt;
  }

  Job job;
  size_t departed = 0;
};

Job plain(int cores) { return {.cpus_per_task = cores}; }

Job caches(int tasks, Dealing dealing = Dealing::kAny) {
  return {.request = "bunit=X",
          .tasks = tasks,
          .max_nodes = 99,
          .cpus_per_task = 4,
          .dealing = dealing};
}

Departure leaves(std::time_t time, int node, const char* cores) {
  return {time, {{node, cpus(cores)}}};
}

TEST(PlainJob, TakesTheUnsplitPlaceThatLeavesLeast) {
  EXPECT_EQ(CountingSlurm({kScattered, "", "0,4,8"}).start(plain(4)), "2:12-15");
  EXPECT_EQ(CountingSlurm({"", "0", "4-5"}).start(plain(2)), "2:6-7");
}

TEST(PlainJob, TakesTheLeastSplitPlaceUnlessItMayWait) {
  const std::vector<std::string> busy{"0-2,4-6,8-10,12-14", "0-1,4-5,8-15"};
  EXPECT_EQ(CountingSlurm(busy).start(plain(4)), "1:2-3,6-7");
  EXPECT_EQ(CountingSlurm(busy).start(plain(4), true), "waits");
  EXPECT_EQ(CountingSlurm(busy).start(plain(2), true), "1:2-3");
}

TEST(PlainJob, StaysOnSlurmsNodeUnderAnotherStrategy) {
  CountingSlurm slurm({"0", "0-11"}, R"({"defaults": {"bstrategy": "pack"}})");
  EXPECT_EQ(slurm.start(plain(4), true), "0:1-4");
  EXPECT_EQ(slurm.calls, 1);
}

TEST(PlainJob, IsLeftToSlurmOnAnUnknownNode) {
  CountingSlurm slurm({"0", ""});
  slurm.all[0].kind = nullptr;
  EXPECT_EQ(slurm.start(plain(4)), "0:1-4");
}

TEST(PlainJob, CostsFewCallsWhenSlurmRefusesManyNodes) {
  CountingSlurm slurm(std::vector<std::string>(1000, "0-11"));
  slurm.all[0] = {slurm.all[0].kind, cpus(kScattered), 12};
  for (int node = 1; node < 999; ++node) slurm.lacks_memory_until[node] = 1;
  EXPECT_EQ(slurm.start(plain(4)), "999:12-15");
  EXPECT_LE(slurm.calls, 7);
}

TEST(PlainJob, StartsWheneverSlurmWouldAndIsUnsplitWheneverItCanBe) {
  std::mt19937 random(1);
  int splits = 0;
  for (int round = 0; round < 300; ++round) {
    const int cores = 2 + static_cast<int>(random() % 3);
    std::vector<std::string> busy;
    bool fits = false;
    bool fits_a_cache = false;
    for (int node = 0; node < 3; ++node) {
      const uint64_t bits = random();
      const uint64_t word = (bits | random()) & 0xffff;
      const CoreSet held = CoreSet::from_words({&word, 1});
      busy.push_back(held.to_string());
      if (node == 1) continue;  // It lacks memory.
      fits = fits || 16 - held.size() >= cores;
      for (const int first : {0, 4, 8, 12}) {
        fits_a_cache = fits_a_cache || (CoreSet::range(first, first + 3) - held).size() >= cores;
      }
    }
    CountingSlurm slurm(busy);
    slurm.lacks_memory_until[1] = 1;
    ASSERT_EQ(slurm.start(plain(cores)) != "waits", fits) << join(busy, " ");
    if (!fits) continue;
    const CoreSet& got = slurm.last->front().cores;
    EXPECT_EQ(got.size(), cores);
    EXPECT_EQ(got.first() / 4 == got.last() / 4, fits_a_cache) << join(busy, " ");
    splits += fits_a_cache ? 0 : 1;
  }
  EXPECT_GT(splits, 30);
}

TEST(JobWithRequest, StartsOnlyWhereItFits) {
  EXPECT_EQ(CountingSlurm({kScattered, kScattered}).start(caches(1)), "waits");
  EXPECT_EQ(CountingSlurm({kScattered, "0,4,12"}).start(caches(1)), "1:8-11");
  EXPECT_EQ(CountingSlurm({"0,4,8", kScattered, "0,4"}).start(caches(3)), "0:12-15 2:8-15");
  EXPECT_EQ(CountingSlurm({"0,4,8", kScattered, "0,4"}).start(caches(4)), "waits");
}

TEST(JobWithRequest, SkipsANodeWhereItsUnitIsLargerThanSlurmCounts) {
  EXPECT_EQ(CountingSlurm({""}).start({.request = "bunit=S", .cpus_per_task = 4}), "waits");
}

TEST(JobWithRequest, GetsTheAllocationThatSrunDeals) {
  EXPECT_EQ(CountingSlurm({"", ""}).start(caches(6)), "0:0-15 1:0-7");
  EXPECT_EQ(CountingSlurm({"0", "0"}).start(caches(6, Dealing::kEvenly)), "0:4-15 1:4-15");
  EXPECT_EQ(CountingSlurm({"", "0,4"}).start(caches(6, Dealing::kEvenly)), "waits");
  EXPECT_EQ(CountingSlurm({"", "0,4", "0,4"}).start(caches(6, Dealing::kEvenly)),
            "0:0-7 1:8-15 2:8-15");
  EXPECT_EQ(CountingSlurm({"", "0,4,8"}).start(caches(5, Dealing::kPacked)), "0:0-15 1:12-15");
}

TEST(JobWithRequest, PreemptsTheFirstJobsThatMakeRoom) {
  CountingSlurm slurm({kFull, kScattered});
  slurm.departures = {leaves(0, 0, "3-4"), leaves(0, 1, "8"), leaves(0, 0, "0-2")};
  EXPECT_EQ(slurm.start(caches(1)), "1:8-11");
}

TEST(Forecast, IsWhenTheShapeComesFreeAndNotTheCount) {
  CountingSlurm slurm({kScattered, kFull});
  slurm.departures = {leaves(10, 1, "2-5"), leaves(20, 1, "0-1"), leaves(30, 0, "0")};
  EXPECT_EQ(slurm.plan(caches(1)), "20 on 1");
}

TEST(Forecast, LooksFurtherIfTheFirstNodeLacksSomethingElse) {
  CountingSlurm slurm({kScattered, kScattered});
  slurm.departures = {leaves(10, 0, "0"), leaves(20, 1, "0")};
  slurm.lacks_memory_until[0] = 50;
  EXPECT_EQ(slurm.plan(caches(1)), "20 on 1");
}

TEST(Forecast, KeepsToTheJobsNumberOfNodes) {
  CountingSlurm slurm({"0,4,8", "0,4,8", "0,4,8"});
  slurm.departures = {leaves(10, 1, "0")};
  Job job = caches(3);
  job.max_nodes = 2;
  EXPECT_EQ(slurm.plan(job), "10 on 0 1");
  EXPECT_EQ(CountingSlurm({kScattered}).plan(caches(1)), "never");
}

TEST(Counting, FollowsThreadsAndTheJobsLeastCpus) {
  const Node node{.cpus_per_core = 2};
  EXPECT_EQ(cores_for({.cpus_per_task = 3}, node, 2), 3);
  EXPECT_EQ(cores_for({.cpus_per_task = 3, .tasks_share_cores = false}, node, 2), 4);
  EXPECT_EQ(cores_for({.min_cpus_per_node = 9}, node, 2), 5);
}

TEST(Patience, CountsFromTheFirstChanceOfEachTaskAndRun) {
  const auto at = [](int seconds) { return Patience::Time(std::chrono::seconds(seconds)); };
  Patience patience(5000);
  EXPECT_EQ(patience.deadline({7}, at(100)), at(105));
  EXPECT_EQ(patience.deadline({7}, at(200)), at(105));
  EXPECT_EQ(patience.deadline({7, 0, 1}, at(200)), at(205));
  for (uint32_t job = 8; job < 2000; ++job) patience.deadline({job}, at(0));
  patience.tidy([](const Patience::Waiter& waiter) { return waiter.job == 7; });
  EXPECT_EQ(patience.deadline({7}, at(300)), at(105));
  EXPECT_EQ(patience.deadline({8}, at(300)), at(305));
}

}  // namespace
}  // namespace bindd::slurm
