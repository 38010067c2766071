// Answers questions about a request that holds nothing yet. A query never ends a holding.
#pragma once

#include "agent/api/messages.h"
#include "agent/ledger/ledger.h"
#include "agent/service/call.h"
#include "agent/service/queue/restraint.h"
#include "agent/service/site.h"

namespace bindd {

// Whether the call must first go to the site's verifier, and the question for the verifier.
bool needs_ruling(const Config& config, const CallContext& context);
Result<Response> question_for(std::string_view method, const Ledger& ledger, const Site& site,
                              const Caller& caller, const AcquireCall& call, Moment now);

// What Acquire would answer. With -explain, even a refusal has its explanation. A host that is only
// described has no restraint.
struct Preview {
  Result<Placement> placement;
  std::vector<StageInfo> explain;
};
Preview preview(const Ledger& ledger, const Site& site, const CallContext& context,
                const PlaceCall& call, Moment now, Restraint* restraint = nullptr);

}  // namespace bindd
