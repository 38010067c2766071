// Site policy. What the caller left out comes from its -bpolicy, then from the site's defaults.
// The verifier sees that, and may change it. The overrides come last, and so always win.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/config/config.h"
#include "agent/service/calls.h"
#include "agent/service/site.h"

namespace bindd {

struct ShapedRequest {
  PartialRequest request;
  std::vector<std::string> changed;  // "defaults: bstrategy=tight"
};

// The request as the verifier is to see it.
Result<ShapedRequest> fill_gaps(const Config& config, const PartialRequest& asked);

// The request as it is placed. `gpus` is what bnear=auto stands for.
Result<ShapedRequest> apply_policy(const Config& config, const PartialRequest& asked,
                                   const std::optional<Verdict>& verdict = std::nullopt,
                                   std::string_view gpus = {});

// Says which of the defaults and the policies would be refused even on the idle host.
std::vector<std::string> hopeless_settings(const Site& site);

}  // namespace bindd
