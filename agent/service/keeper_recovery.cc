// The keeper's start: from what the last agent left, to a ledger that matches the live system.
#include "agent/base/text.h"
#include "agent/ledger/binding_json.h"
#include "agent/service/keeper.h"
#include "agent/service/naming.h"

namespace bindd {
namespace {

std::optional<Binding> read_note(const Confinement& confinement) {
  const Result<json::object> note = parse_json_object(confinement.note, JsonDialect::kStored);
  if (!note) return std::nullopt;
  Result<Binding> binding = from_record(*note);
  if (!binding || binding->grant != confinement.grant || binding->reservation) return std::nullopt;
  return *std::move(binding);
}

}  // namespace

// A cgroup with processes holds its CPUs, whatever the journal says.
void Keeper::adopt(const FoundCgroup& found, Stored& stored, Now now) {
  Ledger::Bindings& bindings = stored.bindings;
  const Confinement& confinement = found.confinement;
  auto entry = bindings.find(confinement.grant);
  if (entry == bindings.end()) {
    Binding binding =
        read_note(confinement)
            .value_or(Binding{
                .grant = confinement.grant,
                .key = {.id = fmt::format("recovered-{}", confinement.grant), .creator = geteuid()},
                .owner = geteuid(),
                .cpus = confinement.cpus,
                .slots = {confinement.cpus},
                .ends_when_empty = true,
                .since = now.wall,
            });
    log(Severity::kWarning, fmt::format("adopted {} from its cgroup", log_fields(binding)));
    entry = bindings.emplace(confinement.grant, std::move(binding)).first;
  } else if (const auto note =
                 stored.damaged && !entry->second.ended ? read_note(confinement) : std::nullopt) {
    // The record of a suspension or a resumption may be among those that are lost.
    entry->second.suspended_at = note->suspended_at;
    entry->second.cpus = note->cpus;
    entry->second.slots = note->slots;
  }
  if (entry->second.foothold.cgroup.empty()) {
    entry->second.foothold = {.cgroup = found.cgroup.directory};
    entry->second.enforcement = Enforcement::kCgroup;
  }
}

void Keeper::restore(Binding binding) {
  if (!ledger_.find(binding.parent)) binding.parent = kNoParent;
  const Binding& restored = ledger_.put(std::move(binding));
  if (restored.reservation) return;
  if (restored.expires) expiries_.emplace(*restored.expires, restored.grant);
  const Foothold& foothold = restored.foothold;
  controller_.recover(confinement_of(restored),
                      {foothold.cgroup, foothold.in_place, foothold.original_cpus},
                      foothold.processes);
}

// Damage can hide a release. Then a later grant of the same id or CPUs shows that there was one.
void Keeper::end_superseded() {
  std::set<GrantNumber> superseded;
  for (const auto& [grant, binding] : ledger_.bindings()) {
    if (binding.ended) continue;
    const Binding* namesake = ledger_.find(binding.key);
    if (namesake != &binding) superseded.insert(namesake->grant);
    if (!binding.holds_cpus() || binding.ask.overlap) continue;
    for (const Binding* rival : ledger_.holders_on(ledger_.level_below(binding.parent))) {
      if (rival->grant < grant && !rival->ask.overlap && rival->cpus.intersects(binding.cpus)) {
        superseded.insert(rival->grant);
      }
    }
  }
  for (const GrantNumber grant : superseded) {
    if (ledger_.find(grant)) end(grant, "a later grant took its place");
  }
}

void Keeper::recover(Now now) {
  Stored stored = store_->load();
  for (const std::string& warning : stored.warnings) log(Severity::kWarning, warning);
  for (const FoundCgroup& found : controller_.find_cgroups()) adopt(found, stored, now);
  ledger_.skip_to_grant(stored.next_grant);
  for (auto& [grant, binding] : stored.bindings) restore(std::move(binding));
  if (const Result<> rewritten = store_->rewrite(ledger_); !rewritten) {
    log(Severity::kWarning,
        "new grants are refused until there is room: " + rewritten.error().message);
  }

  std::vector<GrantNumber> unanchored;
  for (const auto& [grant, binding] : ledger_.bindings()) {
    if (binding.ended || binding.anchor.empty()) continue;
    const Result<> watched = tracker_.watch_anchor(grant, binding.anchor);
    if (watched) continue;
    if (watched.error().kind == ErrorKind::kNotFound) {
      unanchored.push_back(grant);
    } else {
      log(Severity::kWarning, fmt::format("cannot watch the anchor of {}: {}", log_fields(binding),
                                          watched.error().message));
    }
  }
  for (const GrantNumber grant : unanchored) {
    if (ledger_.find(grant)) end(grant, "its anchor is gone");
  }
  reclaim_all();
  reclaim_expired(now);
  if (stored.damaged) end_superseded();
  enforce_all();
}

}  // namespace bindd
