#include "agent/service/recovery.h"

#include <unistd.h>

#include "agent/ledger/invariants.h"
#include "agent/ledger/record.h"
#include "agent/service/admit/naming.h"

namespace bindd {
namespace {

std::optional<Binding> read_note(const Confinement& confinement, Moment now) {
  const Result<json::object> note = parse_json_object(confinement.note, JsonDialect::kStored);
  Change read;
  if (!note || !read_holding(*note, now, read) || read.put.empty()) return std::nullopt;
  if (read.put.front().grant != confinement.grant) return std::nullopt;
  return std::move(read.put.front());
}

Binding nameless_binding(const Confinement& confinement, Moment now) {
  Binding binding{
      {.grant = confinement.grant,
       .key = {.id = fmt::format("recovered-{}", confinement.grant), .creator = geteuid()},
       .owner = geteuid(),
       .spec = std::make_shared<const Spec>(),
       .allocation = {{confinement.cpus}, {{confinement.cpus}}},
       .since = now}};
  binding.lifetime.ends_when_empty = true;
  return binding;
}

}  // namespace

// A cgroup with processes holds its CPUs, whatever the journal says.
void Recovery::adopt(const FoundCgroup& found, Stored& stored, Moment now) const {
  const std::optional<Binding> note = read_note(found.confinement, now);
  const Binding* known = stored.bindings.find(found.confinement.grant);
  Binding binding = known ? *known : note.value_or(nameless_binding(found.confinement, now));
  if (!known) {
    log_(Severity::kWarning, fmt::format("adopted {} from its cgroup", log_fields(binding)));
  } else if (stored.damaged && note && !binding.is_lingering()) {
    // The record of a suspension or a resumption may be among those that are lost.
    binding.state = note->state;
    binding.suspended_at = note->suspended_at;
    binding.suspension = note->suspension;
    binding.allocation = note->allocation;
  }
  if (binding.presence.cgroup.directory.empty()) {
    binding.presence = {.enforcement = Enforcement::kCgroup, .cgroup = found.cgroup};
  }
  stored.bindings.apply({.put = {std::move(binding)}});
}

Ledger Recovery::join(const Stored& stored) const {
  Change all;
  for (const auto& [grant, reservation] : stored.reservations.reservations()) {
    add_memory(site_.topology(), all.reserve.emplace_back(reservation).allocation);
  }
  for (const auto& [grant, as_stored] : stored.bindings.bindings()) {
    Binding& binding = all.put.emplace_back(as_stored);
    add_memory(site_.topology(), binding.allocation);
    if (stored.reservations.find_reservation(binding.parent)) binding.reservation = binding.parent;
    if (!stored.bindings.find(binding.parent)) binding.parent = kNoGrant;
  }
  for (const auto& [user, latest] : stored.bindings.receipts()) {
    all.receipts.insert(all.receipts.end(), latest.rbegin(), latest.rend());
  }
  Ledger ledger;
  ledger.apply(std::move(all));
  ledger.skip_to_grant(std::max(stored.bindings.next_grant(), stored.reservations.next_grant()));
  return ledger;
}

// Damage can hide a release. Then a later grant of the same id, CPUs or GPUs shows that there was
// one.
void Recovery::end_superseded() {
  const Ledger& ledger = committer_.ledger();
  std::set<GrantNumber> superseded;
  for (const auto& [grant, binding] : ledger.bindings()) {
    if (binding.is_lingering()) continue;
    if (const Binding* namesake = ledger.find(binding.key); namesake != &binding)
      superseded.insert(namesake->grant);
    if (binding.is_suspended() || binding.asked().overlap) continue;
    for (const Binding* sibling : ledger.holders_below(binding.parent)) {
      if (sibling->grant < grant && !sibling->asked().overlap &&
          !is_nothing(double_booked(binding, *sibling))) {
        superseded.insert(sibling->grant);
      }
    }
  }
  for (const GrantNumber grant : superseded) {
    if (ledger.find(grant)) reaper_.end(grant, EndCause::kSuperseded);
  }
}

void Recovery::run(Moment now) {
  Stored stored = backends_.store.load(now);
  for (const std::string& warning : stored.warnings) log_(Severity::kWarning, warning);
  for (const FoundCgroup& found : backends_.controller.find_cgroups()) adopt(found, stored, now);
  committer_.start_from(join(stored));

  const Ledger& ledger = committer_.ledger();
  for (const auto& [grant, binding] : ledger.bindings()) {
    committer_.recover(binding);
    if (!binding.is_lingering() && !binding.lifetime.anchor.empty())
      backends_.tracker.adopt_anchor(grant, binding.lifetime.anchor);
  }
  if (const Result<> restored = backends_.store.restore(ledger); !restored) {
    log_(Severity::kWarning,
         "new grants are refused until there is room: " + restored.error().message);
  }
  reaper_.reap_all();
  reaper_.reap_expired(now);
  if (stored.damaged) end_superseded();
}

}  // namespace bindd
