#include "agent/service/reconciliation.h"

#include <algorithm>
#include <set>
#include <span>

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

// Finds any of many ids inside a text, without trying each.
class IdFinder {
 public:
  explicit IdFinder(std::span<const std::string> ids) {
    for (const std::string_view id : std::set<std::string_view>(ids.begin(), ids.end())) {
      if (stems_.empty() || !id.starts_with(stems_.back())) stems_.push_back(id);
    }
  }

  // Empty if there is none.
  std::string_view find_in(std::string_view text) const {
    for (; !text.empty(); text.remove_prefix(1)) {
      const auto after = std::ranges::upper_bound(stems_, text);
      if (after != stems_.begin() && text.starts_with(after[-1])) return after[-1];
    }
    return {};
  }

 private:
  std::vector<std::string_view> stems_;  // sorted, and none begins with another
};

std::string_view first_of(const std::vector<std::string>& ids, auto passes) {
  const auto found = std::ranges::find_if(ids, passes);
  return found == ids.end() ? std::string_view() : *found;
}

// A listed id that names no job may rather be a list or a range that has a job in it.
Result<> check_beyond_doubt(const ReconcileCall& call, const Reconciled& answer) {
  // A command that failed may print "null" or "error" in place of its list.
  const bool is_only_words =
      answer.unknown.size() == call.jobs.size() &&
      std::ranges::none_of(call.jobs, [](std::string_view id) { return has_any_of(id, kDigits); });
  if (answer.released.empty()) return Done{};
  const IdFinder released(answer.released);
  const std::string_view number =
      first_of(answer.released, [](std::string_view job) { return has_only(job, kDigits); });
  const std::string_view numbered = first_of(
      answer.released, [](std::string_view job) { return has_any_of(job.substr(0, 1), kDigits); });
  for (const std::string& listed : answer.unknown) {
    std::string_view job = is_only_words ? numbered : std::string_view();
    if (job.empty() && (has_any_of(listed, " ,;|\"'\\") || listed.starts_with('[')))
      job = released.find_in(listed);
    if (job.empty() && has_any_of(listed, "-") && has_only(listed, "0123456789-[], ")) job = number;
    if (job.empty()) continue;
    return invalid(
        fmt::format("{} leaves it in doubt whether job {} is live; list each job by its whole id",
                    quote(listed), quote(job)));
  }
  return Done{};
}

}  // namespace

Result<Reconciliation> reconcile(const Ledger& ledger, uid_t caller, const ReconcileCall& call,
                                 Moment now) {
  Reconciliation found;
  std::set<GrantNumber> live;
  std::vector<std::string_view> ids(call.jobs.begin(), call.jobs.end());
  std::ranges::stable_sort(ids);  // Ids in numeric order are a worst case for the other sort.
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  for (JobKey key{"", call.source, caller}; const std::string_view id : ids) {
    key.id = id;
    const Binding* binding = ledger.find(key);
    if (!binding) found.answer.unknown.push_back(key.id);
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
