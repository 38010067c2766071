#include "agent/service/naming.h"

#include <algorithm>
#include <vector>

#include "agent/base/text.h"

namespace bindd {
namespace {

using Candidates = std::vector<const Binding*>;

// Narrows the candidates to those that pass, unless none does.
template <typename Test>
void prefer(Candidates& candidates, Test passes) {
  if (std::any_of(candidates.begin(), candidates.end(), passes)) {
    std::erase_if(candidates, std::not_fn(passes));
  }
}

std::string in_quotes(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return fmt::format(R"("{}")", printable(escaped));
}

Error ambiguity(const JobName& name, const Candidates& candidates) {
  std::vector<std::string> choices;
  for (const Binding* binding : candidates) {
    choices.push_back(
        fmt::format("-creator {} -source {}", binding->key.creator, quote(binding->key.source)));
  }
  return invalid(fmt::format("several jobs are called {}; choose one with {}", quote(name.id),
                             join(choices, ", or ")));
}

}  // namespace

Result<const Binding*> find_job(const Ledger& ledger, const Caller& caller, const JobName& name,
                                Include include) {
  // An adapter names its source, and must never meet a user's imitation of its job.
  std::optional<uid_t> creator = name.creator;
  if (!creator && caller.privileged && !name.source.value_or("").empty()) creator = caller.uid;

  Candidates candidates = ledger.with_id(name.id);
  std::erase_if(candidates, [&](const Binding* binding) {
    return (binding->ended && include == Include::kLive) ||
           (name.source && binding->key.source != *name.source) ||
           (creator && binding->key.creator != *creator);
  });
  if (candidates.empty()) return Error{ErrorKind::kNotFound, "no job " + quote(name.id)};

  prefer(candidates, [&](const Binding* b) { return b->key.creator == caller.uid; });
  prefer(candidates, [&](const Binding* b) { return !b->ended; });
  prefer(candidates,
         [&](const Binding* b) { return b->key.creator == caller.uid && b->key.source.empty(); });
  const Binding* newest = candidates.back();
  const auto is_other_job = [&](const Binding* b) { return b->key != newest->key; };
  if (std::any_of(candidates.begin(), candidates.end(), is_other_job)) {
    return ambiguity(name, candidates);
  }
  return newest;
}

bool is_open_to(const Binding& binding, uid_t user) {
  if (binding.owner == user || binding.key.creator == user) return true;
  if (!binding.reservation) return false;
  const std::vector<uid_t>& users = binding.reservation->users;
  return std::find(users.begin(), users.end(), user) != users.end();
}

Result<> check_may_use(const Binding& binding, const Caller& caller) {
  if (caller.privileged || is_open_to(binding, caller.uid)) return Done{};
  return Error{ErrorKind::kDenied,
               fmt::format("{} is not for user {}", name_of(binding), caller.uid)};
}

Result<> check_may_manage(const Binding& binding, const Caller& caller) {
  if (caller.privileged || binding.key.creator == caller.uid) return Done{};
  return Error{ErrorKind::kDenied, fmt::format("only user {}, who created {}, may do that",
                                               binding.key.creator, name_of(binding))};
}

std::string name_of(const Binding& binding) {
  return fmt::format("{}{}", binding.reservation ? "reservation " : "job ",
                     printable(binding.key.id));
}

std::string log_fields(const JobKey& key, uid_t owner, const CpuSet& cpus) {
  return fmt::format("job={}{} uid={} cpus={}", in_quotes(key.id),
                     key.source.empty() ? "" : " source=" + in_quotes(key.source), owner,
                     cpus.empty() ? "none" : cpus.to_string());
}

std::string log_fields(const Binding& binding) {
  return fmt::format("{} grant={}", log_fields(binding.key, binding.owner, binding.cpus),
                     binding.grant);
}

}  // namespace bindd
