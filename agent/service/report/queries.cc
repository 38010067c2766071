#include "agent/service/report/queries.h"

#include "agent/service/admit/draft.h"
#include "agent/service/admit/policy.h"
#include "agent/service/plan/plan.h"
#include "agent/service/report/answers.h"

namespace bindd {
namespace {

std::vector<StageInfo> stages_of(const NewBinding& spec, const Resources& kept,
                                 const Ledger& ledger, const Site& site, Moment now) {
  std::vector<StageInfo> stages;
  for (const std::string& change : spec.draft.spec->changed) stages.push_back({"policy", change});
  Pool pool = Pool::of(spec.draft, ledger, site, now);
  pool.add_busy(*spec.also_busy);
  if (const Resources idle = kept & (pool.offered() - pool.taken()); !is_nothing(idle)) {
    stages.push_back(
        {"policy", fmt::format("what the queue{} keeps back counts as held: {}",
                               site.config().user_limits.any() ? " or user_limits" : "",
                               describe(idle, site.topology()))});
  }
  pool.add_busy(kept);
  for (ExplainedStage& each : pool.explain(spec.draft.request()))
    stages.push_back({std::move(each.stage), std::move(each.detail), std::move(each.cpus),
                      std::move(each.order)});
  return stages;
}

Result<NewBinding> spec_of(const PlaceCall& call, const Ledger& ledger, const Site& site,
                           const CallContext& context, Moment now) {
  const CpuSet& host = site.topology().cpus();
  if (const CpuSet strange = call.busy - host; !strange.empty()) {
    return invalid(fmt::format("-busy: the host has no CPU {}; it has {}", strange, host));
  }
  const AcquireCall acquire = acquire_of(call);
  BINDD_ASSIGN(const GrantNumber above, find_parent(ledger, context.caller, acquire));
  NewBinding spec{.also_busy = Resources{call.busy}};
  BINDD_ASSIGN(spec.draft,
               draft_binding(ledger, site, context.caller, acquire, above, context.ruling, now));
  return spec;
}

}  // namespace

bool needs_ruling(const Config& config, const CallContext& context) {
  return config.verifier && config.enabled && !context.ruling;
}

Result<Response> question_for(std::string_view method, const Ledger& ledger, const Site& site,
                              const Caller& caller, const AcquireCall& call, Moment now) {
  BINDD_ASSIGN(Spec spec, fill_gaps(site.config(), {call.request}));
  return Response(Question{Answers(ledger, site, now).free_cpus(),
                           std::string(method),
                           call.job,
                           call.source,
                           call.uid.value_or(caller.uid),
                           call.implicit,
                           {spec.request.at_most()}});
}

Preview preview(const Ledger& ledger, const Site& site, const CallContext& context,
                const PlaceCall& call, Moment now, Restraint* restraint) {
  Result<NewBinding> spec = spec_of(call, ledger, site, context, now);
  if (!spec) return {spec.error()};
  OrRefusal<Plan> planned = plan(ledger, site, *spec, now);
  Resources kept;
  const Contender contender{spec->draft.drawn_from(), spec->draft.owner, context.caller.privileged};
  if (planned && restraint && restraint->concerns(contender)) {
    planned = restraint->apply(*std::move(planned), contender, now, [&](const Resources& wanted) {
      NewBinding beside = *spec;
      kept = wanted;
      *beside.also_busy += kept;
      beside.reason = Reason::kUnwanted;
      return plan(ledger, site, std::move(beside), now);
    });
  }
  std::vector<StageInfo> stages;
  if (call.explain) stages = stages_of(*spec, kept, ledger, site, now);
  if (planned)
    return {Answers(ledger, site, now).preview(planned->change.put.front()), std::move(stages)};
  // CPUs may have been found for a request that is refused for another reason.
  std::erase_if(stages, [](const StageInfo& each) { return each.stage == "grant"; });
  return {planned.error(), std::move(stages)};
}

}  // namespace bindd
