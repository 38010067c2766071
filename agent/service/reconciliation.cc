#include "agent/service/reconciliation.h"

#include <algorithm>
#include <set>

namespace bindd {
namespace {

constexpr Milliseconds kDefaultGrace = 60'000;
constexpr std::string_view kDigits = "0123456789";

bool has_any_of(std::string_view text, std::string_view letters) {
  return text.find_first_of(letters) != std::string_view::npos;
}

bool has_only(std::string_view text, std::string_view letters) {
  return text.find_first_not_of(letters) == std::string_view::npos;
}

// Whether a listed id that names no job is rather a list or a range that has `job` in it.
bool may_contain(std::string_view listed, std::string_view job) {
  const bool is_list = has_any_of(listed, " ,;|\"'\\") || listed.starts_with('[');
  const bool is_range = has_any_of(listed, "-") && has_only(listed, "0123456789-[], ");
  return (is_list && listed.find(job) != std::string_view::npos) ||
         (is_range && has_only(job, kDigits));
}

Result<> check_beyond_doubt(const ReconcileCall& call, const Reconciled& answer) {
  // A command that failed may print "null" or "error" in place of its list.
  const bool is_only_words =
      answer.unknown.size() == call.jobs.size() &&
      std::ranges::none_of(call.jobs, [](std::string_view id) { return has_any_of(id, kDigits); });
  for (const std::string& listed : answer.unknown) {
    for (const std::string& job : answer.released) {
      if (!may_contain(listed, job) && !(is_only_words && has_any_of(job.substr(0, 1), kDigits)))
        continue;
      return invalid(
          fmt::format("{} leaves it in doubt whether job {} is live; list each job by its whole id",
                      quote(listed), quote(job)));
    }
  }
  return Done{};
}

}  // namespace

Result<Reconciliation> reconcile(const Ledger& ledger, uid_t caller, const ReconcileCall& call,
                                 Moment now) {
  Reconciliation found;
  std::set<GrantNumber> live;
  for (const std::string& id : std::set(call.jobs.begin(), call.jobs.end())) {
    const Binding* binding = ledger.find({id, call.source, caller});
    if (!binding) found.answer.unknown.push_back(id);
    // A live step shows that its job lives.
    for (; binding; binding = ledger.find(binding->parent)) live.insert(binding->grant);
  }
  for (const auto& [grant, binding] : ledger.bindings()) {
    if (binding.key.source != call.source || binding.key.creator != caller) continue;
    if (live.contains(grant) || binding.is_lingering() || binding.parent != kNoGrant) continue;
    // The scheduler may have made its list before this job began.
    const bool is_young = now - binding.since < call.grace.value_or(kDefaultGrace);
    (is_young ? found.answer.spared : found.answer.released).push_back(binding.key.id);
    if (!is_young) found.dead.push_back(grant);
  }
  BINDD_TRY(check_beyond_doubt(call, found.answer));
  return found;
}

}  // namespace bindd
