#include "agent/service/recovery.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <utility>

#include "agent/base/text.h"
#include "agent/ledger/invariants.h"
#include "agent/ledger/record.h"
#include "agent/service/admit/naming.h"

namespace bindd {
namespace {

// As the last line of a binding: a cgroup's note is newer than any line of the journal.
constexpr int kFromItsCgroup = INT_MAX;

std::optional<Binding> read_note(const Confinement& confinement, Moment now) {
  const Result<json::object> note = parse_json_object(confinement.note, JsonDialect::kStored);
  Transaction read;
  if (!note || !read_holding(*note, now, read) || read.put.empty()) return std::nullopt;
  if (read.put.front().grant != confinement.grant) return std::nullopt;
  read.put.front().presence.moving_from = {};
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

// Whether `one` was last recorded before `other`, so that the lost records may have changed it.
bool is_staler(const Stored& stored, GrantNumber one, GrantNumber other) {
  return std::pair(stored.last_lines.at(one), one) < std::pair(stored.last_lines.at(other), other);
}

std::vector<GrantNumber> grants_in(const Ledger& ledger) {
  std::vector<GrantNumber> grants;
  grants.reserve(ledger.bindings().size());
  for (const auto& entry : ledger.bindings()) grants.push_back(entry.first);
  return grants;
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
  if (!known || note) stored.last_lines[binding.grant] = kFromItsCgroup;
  if (binding.presence.cgroup.directory.empty()) {
    binding.presence = {.enforcement = Enforcement::kCgroup, .cgroup = found.cgroup};
  }
  stored.bindings.apply({.put = {std::move(binding)}});
}

Ledger Recovery::join(const Stored& stored) const {
  Transaction all;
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
  ledger.apply(all);
  ledger.skip_to_grant(std::max(stored.bindings.next_grant(), stored.reservations.next_grant()));
  return ledger;
}

// A later record shows that the binding no longer had `lost`. If a resize can explain that, the
// binding keeps the rest, since its job may be alive. Otherwise the lost record was its release.
void Recovery::give_up(GrantNumber grant, const Resources& lost) {
  const Ledger& ledger = committer_.ledger();
  Binding binding = ledger.at(grant);
  if (binding.is_lingering()) return;
  binding.allocation -= lost;
  for (Resources& slot : binding.allocation.slots) slot -= lost;
  std::erase_if(binding.allocation.slots, is_nothing);
  add_memory(site_.topology(), binding.allocation);
  // The commit fails if a child has some of what is lost.
  if (binding.cpus().empty() || !is_nothing(immovable(lost)) ||
      !committer_.commit({.change = {.put = {binding}},
                          .events = {{Event::Kind::kResized, grant}},
                          .urgency = Urgency::kFact})) {
    reaper_.end(grant, EndCause::kSuperseded);
  }
}

void Recovery::shrink_stale_children(const Stored& stored) {
  const Ledger& ledger = committer_.ledger();
  for (const GrantNumber grant : grants_in(ledger)) {
    const Binding* child = ledger.find(grant);
    if (!child || child->parent == kNoGrant || !is_staler(stored, grant, child->parent)) continue;
    if (const Resources outside = outside_parent(ledger, *child); !is_nothing(outside))
      give_up(grant, outside);
  }
}

// A child that lies outside its parent, or is awake in a suspended one, shows that the record of
// the parent's growth or resumption is lost.
void Recovery::widen_parents(Stored& stored) {
  Ledger ledger = committer_.ledger();
  std::vector<GrantNumber> children_first = grants_in(ledger);
  std::ranges::reverse(children_first);
  for (const GrantNumber grant : children_first) {
    const Binding& child = ledger.at(grant);
    if (child.parent == kNoGrant) continue;
    Binding parent = ledger.at(child.parent);
    const Resources outside = outside_parent(ledger, child);
    const bool has_resumed = parent.is_suspended() && child.state == BindingState::kActive;
    if (is_nothing(outside) && !has_resumed) continue;
    if (has_resumed) parent.state = BindingState::kActive;
    if (std::vector<Resources>& slots = parent.allocation.slots; slots.size() == 1)
      slots.front() += outside;
    parent.allocation += outside;
    add_memory(site_.topology(), parent.allocation);
    int& line = stored.last_lines.at(parent.grant);
    line = std::max(line, stored.last_lines.at(grant));
    log_(Severity::kWarning, fmt::format("widened {} around its child", log_fields(parent)));
    ledger.apply({.put = {std::move(parent)}});
  }
  committer_.start_from(std::move(ledger));
}

// Of two siblings that have one id or one resource, the staler gives way.
void Recovery::settle_siblings(const Stored& stored) {
  const Ledger& ledger = committer_.ledger();
  for (const GrantNumber grant : grants_in(ledger)) {
    const Binding* binding = ledger.find(grant);
    if (!binding || binding->is_lingering()) continue;
    Resources lost;
    for (const Binding* sibling : ledger.overlapping(*binding)) {
      if (!sibling->is_lingering() && is_staler(stored, grant, sibling->grant))
        lost += double_booked(*binding, *sibling);
    }
    if (std::ranges::any_of(ledger.with_id(binding->key.id), [&](const Binding* namesake) {
          return namesake->key == binding->key && namesake->grant > grant;
        })) {
      reaper_.end(grant, EndCause::kSuperseded);
    } else if (!binding->is_suspended() && !is_nothing(lost)) {
      give_up(grant, lost);
    }
  }
}

// A suspended job whose processes run may have lost the record of its resumption.
void Recovery::resume_running(const Stored& stored, Moment now) {
  const Ledger& ledger = committer_.ledger();
  for (const GrantNumber grant : grants_in(ledger)) {
    if (!ledger.at(grant).is_suspended() || stored.last_lines.at(grant) == kFromItsCgroup ||
        check_tree_is_stopped(ledger, backends_.tracker, grant)) {
      continue;
    }
    if (OrRefusal<Plan> planned = plan(ledger, site_, Resumption{grant}, now))
      (void)committer_.commit(*std::move(planned));
  }
}

std::string Recovery::run(Moment now, GrantNumber last_ended) {
  Stored stored = backends_.store.load(now);
  // The history has no checksums, and the journal cannot store a number near the limit.
  if (last_ended < INT64_MAX / 4) stored.bindings.skip_to_grant(last_ended + 1);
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
         "new grants are refused until the journal can be written: " + restored.error().message);
  }
  // A move may have been cut short, and processes may have ended unseen.
  for (const GrantNumber grant : grants_in(ledger)) {
    const Presence& presence = ledger.at(grant).presence;
    if (!presence.moving_from.empty() || !presence.processes.empty())
      committer_.commit_presence(grant);
  }
  reaper_.reap_all();
  reaper_.reap_expired(now);
  if (!stored.damaged) return "";
  // The records that are left may break the invariants. The service then confines every job anew.
  shrink_stale_children(stored);
  widen_parents(stored);
  settle_siblings(stored);
  resume_running(stored, now);
  (void)backends_.store.restore(ledger);
  return "a binding may be missing, since at the start " + bindd::join(stored.warnings, "; ");
}

}  // namespace bindd
