#include "agent/service/choice.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {
namespace {

Stage stage_of(const Decision& decision) {
  switch (decision.refused_at) {
    case Decision::Stage::kCounters:
      return Stage::kCounters;
    case Decision::Stage::kFilter:
      return Stage::kFilter;
    case Decision::Stage::kWindow:
      return Stage::kWindow;
    case Decision::Stage::kScan:
      break;
  }
  return Stage::kScan;
}

Result<Decision> decide(const Arena& arena, const Request& request, Stage& stage) {
  Decision decision = arena.place(request);
  if (decision.granted()) return decision;
  stage = stage_of(decision);
  return arena.refusal(request, decision);
}

int size_as_counted(const Topology& topology, const CpuSet& cpus, const Count& count) {
  if (count.threads) return cpus.size();
  const auto nodes = topology.nodes();
  return static_cast<int>(std::count_if(nodes.begin(), nodes.end(), [&](const auto& node) {
    return (node.letter == 'C' || node.letter == 'E') && topology.cpus_of(node).intersects(cpus);
  }));
}

// A job that holds more than its scheduler counted makes it send work that cannot fit.
Result<> check_count(const Topology& topology, const CpuSet& cpus, const Count& count,
                     ErrorKind kind, Stage& stage) {
  const int size = size_as_counted(topology, cpus, count);
  if (size <= count.cpus) return Done{};
  stage = Stage::kPolicy;
  return Error{kind, fmt::format("the binding would hold {}{}, and the scheduler counted {} for "
                                 "the job; ask the scheduler for more",
                                 size, count.threads ? " threads" : " cores", count.cpus)};
}

Result<Decision> decide_within_count(const Arena& arena, const Request& request, const Count& count,
                                     Stage& stage) {
  const auto check = [&](const Decision& decision, ErrorKind kind) {
    return check_count(arena.topology(), decision.cpus, count, kind, stage);
  };
  Result<Decision> decision = decide(arena, request, stage);
  if (decision && check(*decision, ErrorKind::kBusy)) return decision;
  BINDD_TRY(check(arena.idle().place(request), ErrorKind::kNever));
  if (!decision) return decision;
  return check(*decision, ErrorKind::kBusy).error();
}

// One unit for each counted CPU: power cores if they suffice, and otherwise efficiency cores too.
Result<Decision> decide_by_count(const Arena& arena, Request request, const Count& count,
                                 Stage& stage) {
  const char level = count.threads ? 'T' : 'C';
  const Unit efficiency{level, CoreKind::kEfficiency};
  request.unit = {level, CoreKind::kPower};
  request.per_host |= count.cpus % request.slots != 0;
  request.amount = request.per_host ? count.cpus : count.cpus / request.slots;
  Result<Decision> power_only = decide(arena, request, stage);
  if (power_only || arena.idle().available(efficiency) == 0) return power_only;

  request.per_host = true;
  request.amount = std::min(arena.available(request.unit), count.cpus);
  BINDD_ASSIGN(Decision both, decide(arena, request, stage));
  request.unit = efficiency;
  request.amount = count.cpus - request.amount;
  BINDD_ASSIGN(const Decision rest, decide(arena, request, stage));
  both.cpus |= rest.cpus;
  both.slots = {both.cpus};
  return both;
}

// The job holds the whole set. If it also says what it wants, its slots are laid out inside.
Result<Decision> accept_chosen(const Arena& arena, const Binding& binding, const Request& request,
                               Stage& stage) {
  const CpuSet& cpus = *binding.ask.cpus;
  stage = Stage::kScan;
  BINDD_TRY(arena.check_free(binding, cpus));
  const PartialRequest::Texts& asked = binding.ask.request.texts();
  const bool has_layout =
      !binding.ask.implicit &&
      (asked.contains("bunit") || asked.contains("bamount") || asked.contains("slots"));
  // Only a scheduler may overlap, and it does not know -allowed, which then narrows just the
  // layout.
  if (request.allowed && !request.allowed->contains(cpus) && !(has_layout && binding.ask.overlap)) {
    return Error{ErrorKind::kNever,
                 fmt::format("CPU {} is not in -allowed", cpus - *request.allowed)};
  }
  Decision decision{.slots = {cpus}};
  if (has_layout && request.amount > 0) {
    BINDD_ASSIGN(decision, decide(arena.inside(cpus), request, stage));
  }
  decision.cpus = cpus;
  return decision;
}

Result<Decision> decide_for(const Arena& arena, const Config& config, const Binding& binding,
                            Stage& stage) {
  BINDD_ASSIGN(const Request request, binding.request.checked());
  const Ask& ask = binding.ask;
  const bool is_capped = ask.counted && !config.adapters.allow_oversize;
  if (ask.cpus && is_capped) {
    BINDD_TRY(check_count(arena.topology(), *ask.cpus, *ask.counted, ErrorKind::kNever, stage));
  }
  if (ask.cpus) return accept_chosen(arena, binding, request, stage);
  if (ask.implicit) return decide_by_count(arena, request, *ask.counted, stage);
  if (is_capped) return decide_within_count(arena, request, *ask.counted, stage);
  return decide(arena, request, stage);
}

}  // namespace

Result<> choose_cpus(const Arena& arena, const Config& config, Binding& binding, Stage& stage) {
  BINDD_ASSIGN(Decision decision, decide_for(arena, config, binding, stage));
  binding.cpus = std::move(decision.cpus);
  binding.slots = std::move(decision.slots);
  binding.relaxed = std::move(decision.relaxed);
  return Done{};
}

}  // namespace bindd
