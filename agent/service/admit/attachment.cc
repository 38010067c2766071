#include "agent/service/admit/attachment.h"

#include <algorithm>

#include "agent/service/admit/authorize.h"
#include "agent/service/admit/naming.h"

namespace bindd {
namespace {

Origin origin_of(const Caller& caller, const Binding& binding, const Ledger& ledger,
                 Backends backends) {
  if (caller.runs_in != kNoGrant && ledger.is_within(caller.runs_in, binding.grant)) return {};
  Origin origin = backends.controller.origin_of(*caller.process);
  origin.grant = caller.runs_in;
  if (const Binding* around = ledger.find(origin.grant); around && around->cpus() == origin.mask)
    origin.mask = {};
  return origin;
}

}  // namespace

GrantNumber binding_around(const Ledger& ledger, ProcessTracker& tracker,
                           const ProcessId& process) {
  const Binding* binding = ledger.find(tracker.grant_of(process).value_or(kNoGrant));
  // -bamount 0 binds nothing, so its processes are still where they were.
  while (binding && binding->cpus().empty() && !binding->unbound)
    binding = ledger.find(binding->parent);
  return binding ? binding->grant : kNoGrant;
}

Result<const Resources*> resources_of_slot(const Holding& holding, std::optional<int> slot) {
  const std::vector<Resources>& slots = holding.allocation.slots;
  if (slot && *slot < std::ssize(slots)) return &slots[*slot];
  // Slots that share one set have one entry, and an unbound job has none.
  const int asked = holding.request().slots;
  if (!slot || slots.empty() || (slots.size() == 1 && *slot < asked)) return &holding.allocation;
  return invalid(fmt::format("-slot: job {} has slots 0 to {}, and no slot {}",
                             printable(holding.key.id),
                             std::max<int64_t>(std::ssize(slots), asked) - 1, *slot));
}

Result<const Binding*> binding_to_join(const Ledger& ledger, const Caller& caller,
                                       GrantNumber grant) {
  BINDD_TRY(check_may_use(ledger, caller, grant));
  if (const Binding* binding = ledger.find(grant)) return binding;
  return invalid(name_of(ledger, grant) + " has no processes of its own; use it as -parent");
}

Result<> add_attachment(Plan& planned, const Ledger& ledger, Backends backends,
                        const Caller& caller, const Binding& binding, ProcessToBind attachment,
                        std::optional<int> slot) {
  if (binding.is_suspended()) return Error{ErrorKind::kBusy, name_of(binding) + " is suspended"};
  AttachOptions& options = attachment.options;
  BINDD_ASSIGN(const Resources* resources, resources_of_slot(binding, slot));
  if (!caller.privileged) {
    options.on_behalf_of = caller.uid;
    BINDD_TRY(check_may_attach(
        ledger, caller, ledger.find(binding.grant) ? binding.grant : binding.parent,
        attachment.process, binding_around(ledger, backends.tracker, attachment.process)));
  }
  if (!binding.is_bound() || binding.request().instance != Instance::kSet) {
    options.method = AttachOptions::Method::kWatchOnly;
  } else if (slot) {
    options.slot = resources->cpus;
  }
  options.for_scheduler = !binding.key.source.empty();
  // The plan may have the arrival of one rank.
  options.others_follow = binding.lifetime.awaited.size() > std::ssize(planned.change.turnovers);

  // An agent that is killed while it attaches must still find the process, and find what a cgroup
  // had before it was narrowed. Only the controller can tell if a process is a user's to attach.
  Presence presence = binding.presence;
  if (caller.privileged || options.is_caller) {
    // This foresees the outcome where it can, since the journal then needs no second line for it.
    std::vector<ProcessId>& processes = presence.processes;
    const auto place = std::ranges::lower_bound(processes, attachment.process);
    if (place == processes.end() || *place != attachment.process)
      processes.insert(place, attachment.process);
    if (options.method != AttachOptions::Method::kWatchOnly &&
        backends.controller.strongest() == Enforcement::kAffinity) {
      presence.enforcement = Enforcement::kAffinity;
    }
  }
  if (attachment.process == caller.process && caller.uid == binding.key.creator &&
      binding.key.source.empty() && !binding.origin.process) {
    if (planned.change.put.empty()) planned.change.put.push_back(binding);
    planned.change.put.front().origin = origin_of(caller, binding, ledger, backends);
  }
  if (options.method == AttachOptions::Method::kInPlace) {
    presence.cgroup = backends.controller.cgroup_to_take(binding.grant, attachment.process, options)
                          .value_or(presence.cgroup);
  }
  plan_presence(planned, binding, std::move(presence));
  attachment.grant = binding.grant;
  planned.attachment = std::move(attachment);
  return Done{};
}

Result<> return_to_origin(Committer& committer, Backends backends, const Binding& binding) {
  const GrantNumber grant = binding.grant;
  Origin origin = binding.origin;
  if (backends.tracker.grant_of(*origin.process) != grant) return Done{};
  const Binding* around = committer.ledger().find(origin.grant);
  if (origin.grant != kNoGrant && !around)
    return Error{ErrorKind::kNotFound, "the binding that the process came from has ended"};

  ProcessToBind attachment{origin.grant,
                           *origin.process,
                           {.method = AttachOptions::Method::kWatchOnly, .is_caller = true}};
  if (around && around->is_bound() && around->request().instance == Instance::kSet) {
    attachment.options.method = AttachOptions::Method::kStrongest;
    // That binding may have been resized or moved since.
    origin.mask &= around->cpus();
    if (!origin.mask.empty()) attachment.options.slot = origin.mask;
  }
  if (around && origin.mask.empty()) origin.mask = around->cpus();
  BINDD_TRY(committer.walk(grant, [&] { return backends.controller.detach(grant, origin); }));
  committer.commit_presence(grant);
  return around ? committer.commit({.attachment = std::move(attachment)}) : Done{};
}

}  // namespace bindd
