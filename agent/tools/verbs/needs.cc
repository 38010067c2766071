#include <deque>

#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/placement/place.h"
#include "agent/placement/sizing.h"
#include "agent/service/admit/policy.h"

namespace bindd::cli {
namespace {

constexpr int kMostHostsOfAKind = 1 << 20;

struct NeedsAnswer {
  std::string unit;
  int64_t units = 0;
  int units_per_task = 0;
  bool shape = false;
  std::string all;
  Counts least;
  // With -hosts.
  int64_t cpus = 0;
  std::string only;
  Counts require;
  std::string never;

  static void fields(auto& self, auto&& field) {
    field(always("unit"), self.unit);
    field(always("units"), self.units);
    field(always("units_per_task"), self.units_per_task);
    field(always("shape"), self.shape);
    field(if_any("all"), self.all);
    field(always("least"), self.least);
    field(if_any("cpus"), self.cpus);
    field(if_any("only"), self.only);
    field(if_any("require"), self.require);
    field(if_any("never"), self.never);
  }

  std::string text() const {
    std::string lines = fmt::format("unit={}\nunits={}\nunits_per_task={}\nshape={}\n", unit, units,
                                    units_per_task, shape);
    if (!all.empty()) lines += fmt::format("all={}\n", all);
    for (const auto& [measure, count] : least)
      lines += fmt::format("least.{}={}\n", measure, count);
    if (cpus != 0) lines += fmt::format("cpus={}\n", cpus);
    if (!only.empty()) lines += fmt::format("only={}\n", only);
    for (const auto& [measure, count] : require)
      lines += fmt::format("require.{}={}\n", measure, count);
    if (!never.empty()) lines += fmt::format("never={}\n", never);
    return lines;
  }
};

// "3*C=16x1/X=2x8,1*C=64x1/X=8x8" is three hosts of one kind and one of another.
struct HostList {
  std::vector<std::string> texts;
  std::deque<IdleHost> kinds;
  std::vector<HostGroup> groups;

  Result<> read(std::string_view list) {
    for (const std::string_view term : split(list, ',')) {
      const std::vector<std::string_view> parts = split(term, '*');
      if (parts.size() != 2) return invalid(fmt::format("{} is not COUNT*IDLE", quote(term)));
      BINDD_ASSIGN(const int64_t count, parse_integer(parts[0], 1, kMostHostsOfAKind));
      BINDD_ASSIGN(kinds.emplace_back(), IdleHost::parse(parts[1]));
      texts.emplace_back(trim(parts[1]));
      groups.push_back({&kinds.back(), static_cast<int>(count)});
    }
    return Done{};
  }
};

Counts counts_of(const Need& need) {
  Counts counts;
  for (const auto& [measure, least] : need.terms) counts.emplace_back(to_string(measure), least);
  return counts;
}

struct NeedsCommand : Command {
  PartialRequest asked;
  JobDemand demand;
  bool one_kind = false;
  std::string hosts;
  bool scatter = false;
  std::optional<Path> file;

  void declare(Flags& flags) override {
    flags.add(kRequestFields, asked);
    flags.add(Field{"tasks", "N", "the job's tasks on the host, unless -slots is given (1)"}.within(
                  1, kMaxSlots),
              demand.tasks_per_part);
    flags.add({"one_kind", "", "no host has efficiency cores, so -cores counts power cores"},
              one_kind);
    flags.add({"hosts", "LIST", "size the job for these idle hosts: COUNT*IDLE,..."}, hosts);
    flags.add(Field{"cpus", "N", "the CPUs that the job itself asks for, in each chunk (1)"}.within(
                  1, INT32_MAX),
              demand.own_cpus);
    flags.add(
        Field{"chunks", "N", "how many chunks the job has, each with -tasks tasks (1)"}.within(
            1, INT32_MAX),
        demand.parts);
    flags.add({"scatter", "", "no two chunks share a host"}, scatter);
    flags.add(Field{"most_tasks", "N", "the most tasks that one host may get"}.within(1, INT32_MAX),
              demand.most_tasks_on_a_host);
    flags.add(kConfigField, file);
  }

  Result<int> run(const Invocation& invocation) override {
    for (const std::string& pairs : invocation.operands) BINDD_TRY(asked.set("binding", pairs));
    const bool follows_tasks = !asked.has(RequestKey::kSlots);
    if (follows_tasks) asked.give(RequestKey::kSlots).slots = demand.tasks_per_part;
    BINDD_ASSIGN(const Config config, load_config(config_path(file)));
    BINDD_ASSIGN(const Spec spec, apply_policy(config, {asked}));

    Request request = *spec.request;
    if (one_kind) request.either_kind = false;
    const Need need = need_of(request);
    NeedsAnswer answer{.unit = to_string(request.unit),
                       .units = units_needed(request),
                       .units_per_task = follows_tasks && !request.per_host
                                             ? (request.amount == kAll ? 1 : request.amount)
                                             : 0,
                       .shape = need.has_shape,
                       .all = std::string(extent_of_all(request)),
                       .least = counts_of(need)};
    demand.has_slot_per_task = follows_tasks;
    if (scatter) demand.fewest_hosts = demand.parts;
    if (!hosts.empty()) BINDD_TRY(add_sizing(request, answer));
    return print_answer(answer, answer.text());
  }

  Result<> add_sizing(const Request& request, NeedsAnswer& answer) const {
    HostList list;
    BINDD_TRY(list.read(hosts).context("-hosts"));
    if (const Result<Sizing> sizing = size_job(request, list.groups, demand)) {
      answer.cpus = sizing->cpus;
      if (sizing->only_group) answer.only = list.texts[*sizing->only_group];
      answer.require = counts_of(sizing->need);
    } else {
      answer.never = sizing.error().message;
    }
    return Done{};
  }
};

}  // namespace

Verb needs_verb() {
  return {
      .name = "needs",
      .summary = "say what a request needs of a host, with no agent",
      .usage = "[REQUEST] [PAIRS...] [-tasks N] [-one_kind] [-hosts LIST ...] [-config FILE]",
      .description =
          "Applies the site's policy to a request, and prints the least that 'fit' must\n"
          "show on a host that can grant it. With -hosts it also sizes the job for those\n"
          "hosts. A scheduler's submission hook asks this.",
      .operands = Operands::kWords,
      .example = "bindctl needs -tasks 2 -one_kind cores=4,bwithin=l3",
      .command = make_command<NeedsCommand>,
  };
}

}  // namespace bindd::cli
