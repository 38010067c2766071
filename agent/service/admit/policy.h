// Site policy. The fields that the caller left out come from its -bpolicy, then from the site's
// defaults. The verifier sees the result, and may change it. The overrides come last, and win.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "agent/ledger/holding.h"
#include "agent/service/admit/ruling.h"
#include "agent/service/site.h"

namespace bindd {

// The spec as the verifier is to see it.
Result<Spec> fill_gaps(const Config& config, Ask asked);
// The spec as it is placed. `devices` is what bnear=auto stands for.
Result<Spec> apply_policy(const Config& config, Ask asked,
                          const std::optional<Ruling>& ruling = std::nullopt,
                          std::string_view devices = {});

// Ends a refusal with what site policy changed, since the caller does not know of those changes.
std::string changes_in_words(std::span<const std::string> changed);

// Says which of the defaults and the policies would be refused even on the idle host.
std::vector<std::string> hopeless_settings(const Site& site);

}  // namespace bindd
