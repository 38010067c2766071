// Makes placement decisions for instructions.py to count under callgrind.
//
//   bench_decisions ROW COUNT
//
// Every decision meets a new occupancy, with half of the cores busy at random, and a new request.
#include <algorithm>
#include <cstdio>
#include <random>

#include "agent/base/text.h"
#include "agent/placement/place.h"

namespace bindd {

// All that is counted: a parsed request in, the CPUs out, and the occupancy updated.
[[gnu::noinline]] Decision::Outcome counted_decision(Occupancy& occupancy, const Request& request) {
  const Decision decision = place(occupancy, request);
  if (decision.granted()) occupancy.hold(decision.cpus);
  return decision.outcome;
}

namespace {

using Random = std::mt19937;

Request four_cores(const Occupancy& /*occupancy*/, Random& /*random*/) { return {.amount = 4}; }

// The filter is the host's whole string and masks one core in eight.
Request sorted_filtered_windowed(const Occupancy& occupancy, Random& random) {
  const Topology& topology = occupancy.topology();
  CpuSet masked;
  for (const int cpu : topology.cpus()) {
    if (random() % 16 == 0) masked.insert(cpu);
  }
  return {.amount = 4,
          .filter = topology.to_string(topology.whole_cores(masked)),
          .sort = "NSX",
          .start = random() % 2 == 0 ? 'x' : 'C',
          .stop = random() % 2 == 0 ? 's' : 'S'};
}

Request tight(const Occupancy& /*occupancy*/, Random& random) {
  return {.amount = 1 + static_cast<int>(random() % 32), .strategy = Strategy::kTight};
}

// About half are `busy` and half `never`.
Request too_many(const Occupancy& occupancy, Random& random) {
  const int free = occupancy.available(Unit{});
  return {.amount = free + 1 + static_cast<int>(random() % (2 * free))};
}

struct Row {
  std::string_view name;
  int l3_caches;  // on each of two sockets, with eight two-thread cores each
  Request (*make_request)(const Occupancy&, Random&);
  bool granted;
};

constexpr std::array<Row, 6> kRows = {{
    {"pack", 24, four_cores, true},
    {"pack_8192", 256, four_cores, true},
    {"sort_filter_window", 24, sorted_filtered_windowed, true},
    {"tight", 24, tight, true},
    {"refusal", 24, too_many, false},
    {"refusal_8192", 256, too_many, false},
}};

std::shared_ptr<const Topology> make_host(int l3_caches) {
  std::string socket = "NS";
  for (int i = 0; i < l3_caches; ++i) socket += "XYCTTYCTTYCTTYCTTYCTTYCTTYCTTYCTT";
  return parse_topology_string(socket + socket)->topology;
}

CpuSet half_of_the_cores(const Topology& topology, Random& random) {
  CpuSet busy;
  int cores = topology.thread_count() / 2;
  for (int wanted = cores / 2; wanted > 0; --cores) {
    if (static_cast<int>(random() % cores) >= wanted) continue;
    busy.insert_range(2 * cores - 2, 2 * cores - 1);
    --wanted;
  }
  return busy;
}

// False if a decision is not of the kind that the row means to measure.
bool run(const Row& row, int64_t count) {
  Random random(1);
  Occupancy occupancy(make_host(row.l3_caches));
  for (int64_t i = 0; i < count; ++i) {
    occupancy.release_all();
    occupancy.hold(half_of_the_cores(occupancy.topology(), random));
    const Request request = row.make_request(occupancy, random);
    if ((counted_decision(occupancy, request) == Decision::Outcome::kGranted) != row.granted)
      return false;
  }
  return true;
}

}  // namespace
}  // namespace bindd

int main(int argc, char** argv) {
  using bindd::kRows;
  const auto* row = std::find_if(kRows.begin(), kRows.end(), [&](const auto& known) {
    return argc == 3 && known.name == argv[1];
  });
  const auto count = bindd::parse_integer(argc == 3 ? argv[2] : "", 1, INT32_MAX);
  if (row == kRows.end() || !count) {
    std::fputs("usage: bench_decisions ROW COUNT; bench/instructions.py has the rows\n", stderr);
    return 64;
  }
  if (bindd::run(*row, *count)) return 0;
  std::fputs("bench_decisions: a decision had the wrong outcome for its row\n", stderr);
  return 1;
}
