#include "agent/service/admit/naming.h"

#include <algorithm>

namespace bindd {
namespace {

using Candidates = std::vector<const Holding*>;

// Narrows the candidates to those that pass, unless none does.
void prefer(Candidates& candidates, auto passes) {
  if (candidates.size() > 1 && std::ranges::any_of(candidates, passes))
    std::erase_if(candidates, std::not_fn(passes));
}

std::string in_quotes(std::string_view text) {
  std::string escaped = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return printable(escaped += '"');
}

Error ambiguity(const JobName& name, const Candidates& candidates) {
  std::vector<std::string> choices;
  for (const Holding* holding : candidates) {
    choices.push_back(
        fmt::format("-creator {} -source {}", holding->key.creator, quote(holding->key.source)));
  }
  return invalid(fmt::format("several jobs are called {}; choose one with {}", quote(name.id),
                             fmt::join(choices, ", or ")));
}

}  // namespace

Result<GrantNumber> find_job(const Ledger& ledger, const Caller& caller, const JobName& name,
                             Include include) {
  // An adapter names its source, and must never meet a user's imitation of its job.
  std::optional<uid_t> creator = name.creator;
  if (!creator && caller.privileged && !name.source.value_or("").empty()) creator = caller.uid;
  const auto is_live = [&](const Holding* holding) {
    const Binding* binding = ledger.find(holding->grant);
    return !binding || !binding->is_lingering();
  };

  Candidates candidates;
  for (const Binding* binding : ledger.with_id(name.id)) candidates.push_back(binding);
  for (const auto& [grant, reservation] : ledger.reservations()) {
    if (reservation.key.id == name.id) candidates.push_back(&reservation);
  }
  std::erase_if(candidates, [&](const Holding* holding) {
    return (include == Include::kLive && !is_live(holding)) ||
           (name.source && holding->key.source != *name.source) ||
           (creator && holding->key.creator != *creator);
  });
  if (candidates.empty()) return Error{ErrorKind::kNotFound, "no job " + quote(name.id)};

  // Its own lingering 42 comes before a scheduler's live one: -force follows a plain release.
  prefer(candidates, [&](const Holding* job) {
    return job->key.creator == caller.uid && job->key.source.empty();
  });
  prefer(candidates, [&](const Holding* job) { return job->key.creator == caller.uid; });
  prefer(candidates,
         [&](const Holding* job) { return is_open_to(ledger, job->grant, caller.uid); });
  prefer(candidates, is_live);
  const Holding* newest = candidates.back();
  if (std::ranges::any_of(candidates,
                          [&](const Holding* job) { return job->key != newest->key; })) {
    return ambiguity(name, candidates);
  }
  return newest->grant;
}

bool is_open_to(const Ledger& ledger, GrantNumber grant, uid_t user) {
  const Holding& holding = *ledger.find_holding(grant);
  const Reservation* reservation = ledger.find_reservation(grant);
  return holding.owner == user || holding.key.creator == user ||
         (reservation && std::ranges::count(reservation->users, user) > 0);
}

std::string name_of(const Binding& binding) { return "job " + printable(binding.key.id); }

std::string name_of(const Reservation& reservation) {
  return "reservation " + printable(reservation.key.id);
}

std::string name_of(const Ledger& ledger, GrantNumber grant) {
  const Reservation* reservation = ledger.find_reservation(grant);
  return reservation ? name_of(*reservation) : name_of(ledger.at(grant));
}

std::string log_fields(const JobKey& key, uid_t owner, const CpuSet& cpus) {
  std::string fields;
  fields.reserve(192);  // for the whole line, as a rule
  (fields += "job=") += in_quotes(key.id);
  if (!key.source.empty()) (fields += " source=") += in_quotes(key.source);
  (fields += " uid=") += std::to_string(owner);
  cpus.append_to(fields += cpus.empty() ? " cpus=none" : " cpus=");
  return fields;
}

std::string log_fields(const Holding& holding) {
  return log_fields(holding.key, holding.owner, holding.cpus()) +
         " grant=" + std::to_string(holding.grant);
}

}  // namespace bindd
