#include "plugins/slurm/requirement.h"

#include <algorithm>
#include <climits>
#include <span>

#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

constexpr std::string_view kLossBegins = "&(bindd_name!=";
constexpr std::string_view kLossCount = "|bindd_lost=";
// Slurm takes an Extra of 1,024 bytes.
constexpr size_t kMostLosses = 6;

// The digits that follow `key`, or 0.
int number_after(std::string_view text, std::string_view key) {
  const size_t at = text.rfind(key);
  if (at == std::string_view::npos) return 0;
  text.remove_prefix(at + key.size());
  const Result<int64_t> number =
      parse_integer(text.substr(0, text.find_first_not_of("0123456789")), 0, INT_MAX - 1);
  return number ? static_cast<int>(*number) : 0;
}

}  // namespace

Requirement::Requirement(std::string_view extra) : lost_races_(number_after(extra, kLossCount)) {
  for (size_t at = 0; (at = extra.rfind(kLossBegins)) != std::string_view::npos;) {
    losses_.emplace(losses_.begin(), extra.substr(at));
    extra = extra.substr(0, at);
  }
  terms_ = extra;
}

bool Requirement::is_unmet_by(const Counts& available) const {
  return std::ranges::any_of(available, [&](const auto& measure) {
    return measure.second < number_after(terms_, fmt::format("bindd_{}>=", measure.first));
  });
}

std::string Requirement::after_losing_on(std::string_view node, int64_t seconds) const {
  const auto kept = std::span(losses_).last(std::min(losses_.size(), kMostLosses - 1));
  // What the node publishes later in this second counts too.
  return fmt::format("{}{}{}{}|bindd_time>{}{}{})", terms_, fmt::join(kept, ""), kLossBegins, node,
                     seconds - 1, kLossCount, lost_races_ + 1);
}

}  // namespace bindd::slurm
