#include "plugins/slurm/task_layout.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <numeric>

#include "agent/base/text.h"
#include "agent/client/job_environment.h"
#include "agent/model/topology.h"

namespace bindd::slurm {
namespace {

using Bind = LayoutOptions::Bind;

// Empty for what is no CPU's number.
CpuSet parse_cpu_number(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  int cpu = -1;
  std::from_chars(text.data() + (is_hex ? 2 : 0), text.data() + text.size(), cpu, is_hex ? 16 : 10);
  return cpu < 0 || cpu > CpuSet::kLargestParsed ? CpuSet() : CpuSet::range(cpu, cpu);
}

// Hexadecimal, of any length.
CpuSet parse_cpu_mask(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  CpuSet cpus;
  for (int lowest = 0; !text.empty(); text.remove_suffix(1), lowest += 4) {
    unsigned digit = 0;
    std::from_chars(&text.back(), &text.back() + 1, digit, 16);
    for (int bit = 0; bit < 4; ++bit) {
      if ((digit >> bit & 1U) != 0) cpus.insert(lowest + bit);
    }
  }
  return cpus;
}

// "quiet,cores" or "verbose,mask_cpu:0x3,0xc".
void read_cpu_bind(std::string_view text, LayoutOptions& options) {
  const std::map<std::string_view, Bind> kinds = {
      {"none", Bind::kNone},       {"threads", Bind::kThreads}, {"cores", Bind::kCores},
      {"sockets", Bind::kSockets}, {"ldoms", Bind::kNumaNodes}, {"map_cpu", Bind::kListed},
      {"mask_cpu", Bind::kListed}};
  const size_t colon = text.find(':');
  for (std::string_view word : split(text.substr(0, colon), ',')) {
    // Slurm 22.05 writes some twice over: "corescores".
    const std::string_view half = word.substr(word.size() / 2);
    if (kinds.contains(half) && word.starts_with(half)) word = half;
    options.verbose |= word == "verbose";
    if (word.empty() || word == "verbose" || word == "quiet") continue;
    options.bind = kinds.contains(word) ? kinds.at(word) : Bind::kOther;
    options.bind_word = word;
  }
  if (options.bind != Bind::kListed) return;
  const auto parse_one = options.bind_word == "map_cpu" ? parse_cpu_number : parse_cpu_mask;
  for (const std::string_view one : split(text.substr(colon + 1), ',')) {
    options.listed.push_back(parse_one(one));
  }
}

// "NODES[:SOCKETS[:CORES]][,Pack]". The level of nodes is Slurm's business.
void read_distribution(std::string_view text, LayoutOptions& options) {
  const std::vector<std::string_view> levels = split(text.substr(0, text.find(',')), ':');
  options.cyclic = levels.size() > 1 && levels[1].ends_with("cyclic");
  if ((levels.size() > 1 && levels[1] == "fcyclic") ||
      (levels.size() > 2 && levels[2].ends_with("cyclic"))) {
    options.unfollowed_distribution = text;
  }
}

// The slots' numbers, with each socket taking its turn.
std::vector<int> dealt_over_sockets(std::span<const CpuSet> slots, const HostDescription& host) {
  std::vector<int> turns(slots.size());
  for (const CpuSet& socket : units_of(host, "S")) {
    int turn = 0;
    for (size_t slot = 0; slot < slots.size(); ++slot) {
      if (!slots[slot].empty() && socket.contains(slots[slot].first())) turns[slot] = turn++;
    }
  }
  std::vector<int> order(slots.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int slot) { return turns[slot]; });
  return order;
}

CpuSet widened(const CpuSet& cpus, std::span<const CpuSet> units) {
  CpuSet wider = cpus;
  for (const CpuSet& unit : units) {
    if (unit.intersects(cpus)) wider |= unit;
  }
  return wider;
}

// The first `per_core` threads of each core, and no more than `in_all`.
CpuSet thinned(const CpuSet& cpus, std::span<const CpuSet> cores, int per_core, int in_all) {
  CpuSet kept;
  for (const CpuSet& core : cores) {
    for (int taken = 0; const int cpu : core& cpus) {
      if (taken++ < per_core && in_all-- > 0) kept.insert(cpu);
    }
  }
  return kept;
}

std::string_view letters_of(Bind bind) {
  return bind == Bind::kCores ? "CE" : bind == Bind::kSockets ? "S" : "N";
}

}  // namespace

LayoutOptions LayoutOptions::parse(std::string_view cpu_bind, std::string_view threads_per_core,
                                   std::string_view distribution) {
  LayoutOptions options;
  read_cpu_bind(to_lower(cpu_bind), options);
  read_distribution(to_lower(distribution), options);
  if (const Result<int64_t> threads = parse_integer(threads_per_core, 1, kMaxThreads)) {
    options.threads_per_core = static_cast<int>(*threads);
  }
  return options;
}

TaskLayout lay_out_tasks(const LayoutOptions& options, const HostDescription& host,
                         const CpuSet& whole, std::span<const CpuSet> slots, int tasks) {
  TaskLayout layout;
  Bind bind = options.bind;
  const auto give_up_bind = [&](std::string_view reason) {
    layout.notes.push_back(
        fmt::format("--cpu-bind={} is not followed: {}", options.bind_word, reason));
    bind = Bind::kUnset;
  };
  const auto lies_inside = [&](const CpuSet& cpus) {
    return !cpus.empty() && whole.contains(cpus);
  };
  if (bind == Bind::kOther) {
    give_up_bind("where bindd chooses the CPUs, use cores, sockets, ldoms or a request");
  } else if (bind == Bind::kListed &&
             !std::ranges::all_of(
                 std::span(options.listed).first(std::min<size_t>(tasks, options.listed.size())),
                 lies_inside)) {
    give_up_bind(fmt::format("the job has only {} here", name_cpus(whole)));
  } else if (bind != Bind::kUnset && !options.names_its_cpus() && slots.empty()) {
    give_up_bind("the tasks have no CPUs of their own, and share the job's CPUs");
  }
  if (!options.unfollowed_distribution.empty()) {
    layout.notes.push_back(
        fmt::format("--distribution={} is followed only in part: each task's CPUs lie together",
                    options.unfollowed_distribution));
  }

  const std::vector<CpuSet> cores = cores_of(host);
  const std::vector<CpuSet> units = units_of(host, letters_of(bind));
  const std::vector<int> cyclic_order = dealt_over_sockets(slots, host);
  for (int task = 0; task < tasks; ++task) {
    TaskPlace& place = layout.tasks.emplace_back(TaskPlace{.cpus = whole});
    if (bind == Bind::kListed) place.cpus = options.listed[task % options.listed.size()];
    if (bind == Bind::kListed || bind == Bind::kNone) continue;
    if (!slots.empty()) {
      const int turn = task % static_cast<int>(slots.size());
      place.slot = options.cyclic ? cyclic_order[turn] : turn;
      place.cpus = slots[*place.slot];
    }
    if (bind > Bind::kThreads) place.cpus = widened(place.cpus, units) & whole;
    if (bind == Bind::kThreads || options.threads_per_core > 0) {
      place.cpus = thinned(place.cpus, cores,
                           options.threads_per_core > 0 ? options.threads_per_core : kMaxThreads,
                           bind == Bind::kThreads ? options.cpus_per_task : kMaxThreads);
    }
  }
  return layout;
}

}  // namespace bindd::slurm
