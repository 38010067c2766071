#include "agent/service/admit/draft.h"

#include "agent/placement/devices/locality.h"
#include "agent/service/admit/authorize.h"
#include "agent/service/admit/naming.h"
#include "agent/service/admit/policy.h"
#include "agent/service/plan/pool.h"

namespace bindd {
namespace {

// Where a job is to run unbound although site policy turned it away.
Unbound unbound_instead_of(const Error& error, const Ask& asked, const Config& config) {
  if (!config.enabled) return {UnboundCause::kDisabled};
  if (error.is_refusal() && config.observe) return {UnboundCause::kWouldBeRefused, error.message};
  if (error.is_refusal() && asked.implicit) return {UnboundCause::kImplicitRefused, error.message};
  return {};
}

Result<> keep_inside(const CpuSet& callers, const Site& site, Spec& spec) {
  if (!callers.contains(site.online())) {
    spec.changed.push_back(fmt::format("the caller's own CPUs: allowed={}", callers));
  }
  std::optional<CpuSet>& allowed = spec.request.give(RequestKey::kAllowed).allowed;
  allowed = allowed.value_or(callers) & callers;
  if (!allowed->empty()) return Done{};
  return Error{ErrorKind::kNever, "-allowed has no CPU that the caller may use"};
}

// What -bnear auto stands for.
std::string gpus_in_sight(const Ledger& ledger, const Site& site, const AcquireCall& call,
                          GrantNumber parent) {
  if (!trim(call.gpus).empty()) return call.gpus;
  for (const Binding* above = ledger.find(parent); above; above = ledger.find(above->parent)) {
    const GpuSet gpus = gpu_numbers(site.topology(), above->gpus());
    std::vector<std::string> names;
    for (const int gpu : gpus) names.push_back(site.topology().gpu(gpu).names.front());
    if (!names.empty()) return join(names, ",");
  }
  return call.visible_gpus;
}

// A scheduler may count GPUs that the agent does not see, and that must not stop its job.
void note_given_gpus(std::string_view names, const Topology& topology, Spec& spec) {
  GpuSet given;
  for (const std::string_view name : split(names, ',')) {
    const Devices devices = find_devices(topology, trim(name));
    given |= gpus_among(devices);
    if (devices.empty() && !trim(name).empty()) {
      spec.changed.push_back(fmt::format("-gpus: this host has no device {}", quote(trim(name))));
    }
  }
  spec.given.gpus = gpu_ids(topology, given);
}

void drop_sites_mem(Spec& spec) {
  if (!spec.request.has(RequestKey::kMem) || spec.asked.request.has(RequestKey::kMem)) return;
  spec.request.erase(RequestKey::kMem);
  std::erase_if(spec.changed,
                [](const std::string& line) { return line.find(": mem=") != std::string::npos; });
}

Refusal refusal_by_policy(const Error& error) {
  return {error, Stage::kPolicy,
          error.kind == ErrorKind::kBusy ? Waiting::kOnVerifier : Waiting::kCannotHelp};
}

}  // namespace

Ask ask_of(const AcquireCall& call, const Config& config) {
  Ask asked{call.request, call.cpus, call.overlap, call.implicit};
  if (call.counted) {
    asked.counted = {*call.counted,
                     call.counted_unit.value_or(config.scheduler_cpu) == CpuUnit::kThread};
  }
  return asked;
}

AcquireCall acquire_of(const PlaceCall& call) {
  return {.source = call.source,
          .request = call.request,
          .gpus = call.gpus,
          .visible_gpus = call.visible_gpus,
          .allowed_gpus = call.allowed_gpus};
}

void share_cores_with_gpus(Spec& spec) {
  const Ask& asked = spec.asked;
  const PartialRequest& request = spec.request;
  const bool names_cpus = asked.cpus || asked.counted || asked.request.has(RequestKey::kUnit) ||
                          request.has(RequestKey::kAmount) || request.has(RequestKey::kCores) ||
                          level_of(request->unit.level) > kCore;
  if (request->gpus == 0 || names_cpus) return;
  spec.request.erase(RequestKey::kUnit);
  (void)spec.request.set("cores", "share");
}

Result<GrantNumber> find_parent(const Ledger& ledger, const Caller& caller,
                                const AcquireCall& call) {
  if (const std::string& id = call.request->parent; !id.empty()) {
    if (const Binding* own = ledger.find({id, call.source, caller.uid})) return own->grant;
    Result<GrantNumber> found = find_job(ledger, caller, {id});
    // Root may ask for a user, whose job another user's id must not shadow either.
    if (!found && call.uid) found = find_job(ledger, {.uid = *call.uid, .privileged = false}, {id});
    return std::move(found).context("-parent");
  }
  for (const auto& [grant, reservation] : ledger.reservations()) {
    if (reservation.key.id == call.reservation) return grant;
  }
  // A scheduler's own daemon may run inside a job, and still speaks for the whole host.
  if (caller.privileged && !call.source.empty()) return kNoGrant;
  const Binding* around = ledger.find(caller.runs_in);
  if (!around || !around->is_lingering()) return caller.runs_in;
  return Error{ErrorKind::kNotFound,
               fmt::format("the caller runs in {}, which has ended", name_of(*around))};
}

OrRefusal<Binding> draft_binding(const Ledger& ledger, const Site& site, const Caller& caller,
                                 const AcquireCall& call, GrantNumber above,
                                 const std::optional<Ruling>& ruling, Moment now) {
  const Config& config = site.config();
  Binding draft{
      {.key = {call.job, call.source, caller.uid}, .owner = call.uid.value_or(caller.uid)}};
  (ledger.find_reservation(above) ? draft.reservation : draft.parent) = above;

  Result<Spec> spec = apply_policy(config, ask_of(call, config), ruling,
                                   gpus_in_sight(ledger, site, call, draft.parent));
  if (!spec) {
    const Ask asked = ask_of(call, config);
    draft.unbound = unbound_instead_of(spec.error(), asked, config);
    if (!draft.unbound) return refusal_by_policy(spec.error());
    spec = Spec{asked, asked.request};
  }
  // A child lives on its parent's memory, and a scheduler manages the memory of its own jobs.
  if (above != kNoGrant || (caller.privileged && !call.source.empty())) drop_sites_mem(*spec);
  if (caller.cpus && draft.parent == kNoGrant) {
    if (const Result<> kept = keep_inside(*caller.cpus, site, *spec); !kept)
      return refusal_by_policy(kept.error());
  }
  if (!call.gpus.empty()) {
    note_given_gpus(call.gpus, site.topology(), *spec);
  } else if (spec->request->gpus > 0 && call.counted && !call.source.empty() &&
             draft.parent == kNoGrant) {
    spec->changed.emplace_back("-gpus: the job's scheduler gave it no GPU");
  }
  spec->allowed_gpus = call.allowed_gpus;
  // A scheduler's variable counts in the job's own numbers.
  if (!call.visible_gpus.empty() && call.gpus.empty())
    spec->visible_gpus = gpus_named(site.topology(), call.visible_gpus);
  if (spec->request->gpus != 0) {
    draft.spec = std::make_shared<const Spec>(*spec);
    if (!Pool::of(draft, ledger, site, now).offered().gpus.empty()) share_cores_with_gpus(*spec);
  }
  draft.spec = std::make_shared<const Spec>(*std::move(spec));
  BINDD_TRY(check_may_shield(config, caller, draft));
  draft.attempt = call.attempt;
  draft.lifetime = {.ends_when_empty = call.run, .ttl = call.ttl};
  if (call.rank && call.pid) {
    draft.lifetime.awaited = CpuSet::range(0, call.request->slots - 1);
    draft.lifetime.note_arrival(*call.slot);
  }
  if (const auto& walltime = draft.request().walltime) draft.walltime_ends = now + *walltime;
  return draft;
}

}  // namespace bindd
