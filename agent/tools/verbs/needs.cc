#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"
#include "agent/placement/fit.h"
#include "agent/placement/place.h"
#include "agent/service/admit/policy.h"

namespace bindd::cli {
namespace {

struct NeedsAnswer {
  std::string unit;
  int64_t units = 0;
  int units_per_task = 0;
  bool shape = false;
  std::string all;
  Counts least;

  static void fields(auto& self, auto&& field) {
    field(always("unit"), self.unit);
    field(always("units"), self.units);
    field(always("units_per_task"), self.units_per_task);
    field(always("shape"), self.shape);
    field(if_any("all"), self.all);
    field(always("least"), self.least);
  }

  std::string text() const {
    std::string lines = fmt::format("unit={}\nunits={}\nunits_per_task={}\nshape={}\n", unit, units,
                                    units_per_task, shape);
    if (!all.empty()) lines += fmt::format("all={}\n", all);
    for (const auto& [measure, count] : least)
      lines += fmt::format("least.{}={}\n", measure, count);
    return lines;
  }
};

// What an amount of "all" takes: every unit of the host, or those of a part that only it knows.
std::string extent_of_all(const Request& request) {
  if (request.amount != kAll) return "";
  const bool is_confined = request.within != 0 || request.stop != 0 || request.gpus != 0 ||
                           !request.filter.empty() || !request.near.empty() || request.prefer ||
                           request.allowed;
  return is_confined ? "part" : "host";
}

struct NeedsCommand : Command {
  PartialRequest asked;
  int tasks = 1;
  bool one_kind = false;
  std::optional<Path> file;

  void declare(Flags& flags) override {
    flags.add(kRequestFields, asked);
    flags.add(Field{"tasks", "N", "the job's tasks on the host, unless -slots is given (1)"}.within(
                  1, kMaxSlots),
              tasks);
    flags.add({"one_kind", "", "no host has efficiency cores, so -cores counts power cores"},
              one_kind);
    flags.add(kConfigField, file);
  }

  Result<int> run(const Invocation& invocation) override {
    for (const std::string& pairs : invocation.operands) BINDD_TRY(asked.set("binding", pairs));
    const bool follows_tasks = !asked.has(RequestKey::kSlots);
    if (follows_tasks) asked.give(RequestKey::kSlots).slots = tasks;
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
                       .all = extent_of_all(request)};
    for (const auto& [measure, least] : need.terms) {
      answer.least.emplace_back(to_string(measure), least);
    }
    return print_answer(answer, answer.text());
  }
};

}  // namespace

Verb needs_verb() {
  return {
      .name = "needs",
      .summary = "say what a request needs of a host, with no agent",
      .usage = "[REQUEST] [PAIRS...] [-tasks N] [-one_kind] [-config FILE]",
      .description =
          "Applies the site's policy to a request, and prints the least that 'fit' must\n"
          "show on a host that can grant it. A scheduler's submission hook asks this.",
      .operands = Operands::kWords,
      .example = "bindctl needs -tasks 2 -one_kind cores=4,bwithin=l3",
      .command = make_command<NeedsCommand>,
  };
}

}  // namespace bindd::cli
