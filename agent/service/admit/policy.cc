#include "agent/service/admit/policy.h"

#include <algorithm>
#include <memory>

#include "agent/service/plan/allocate.h"
#include "agent/service/queue/user_limits.h"

namespace bindd {
namespace {

// Makes `next` the request, and notes how it differs.
void change_to(Spec& spec, PartialRequest next, std::string_view who) {
  const PartialRequest::Texts before = spec.request.texts();
  const PartialRequest::Texts after = next.texts();
  for (const auto& [name, text] : after) {
    const auto old = before.find(name);
    if (old != before.end() && old->second == text) continue;
    spec.changed.push_back(fmt::format("{}: {}={}{}", who, name, text,
                                       old == before.end() ? "" : ", not " + old->second));
  }
  for (const auto& [name, text] : before) {
    if (!after.contains(name)) spec.changed.push_back(fmt::format("{}: no {}", who, name));
  }
  spec.request = std::move(next);
}

void fill(Spec& spec, const PartialRequest& fields, std::string_view who) {
  if (fields.empty()) return;
  PartialRequest next = spec.request;
  next.fill_gaps_from(fields);
  change_to(spec, std::move(next), who);
}

Result<const PartialRequest*> find_policy(const Config& config, const std::string& name) {
  const auto policy = config.policies.find(name);
  if (policy != config.policies.end()) return &policy->second;
  std::vector<std::string> names;
  names.reserve(config.policies.size());
  for (const auto& entry : config.policies) names.push_back(entry.first);
  return invalid(fmt::format("-bpolicy: {} is not one of {}", quote(name), fmt::join(names, " ")));
}

// `fields` win, and so do the keys of a policy that they newly name.
Result<> impose(Spec& spec, const PartialRequest& fields, const Config& config,
                std::string_view who) {
  if (fields.empty()) return Done{};
  PartialRequest next = fields;
  if (fields.has(RequestKey::kPolicy)) {
    BINDD_ASSIGN(const PartialRequest* policy, find_policy(config, fields->policy));
    next.fill_gaps_from(*policy);
  }
  next.fill_gaps_from(spec.request);
  change_to(spec, std::move(next), who);
  return Done{};
}

// An error is the verifier's own fault.
Result<Spec> follow_verifier(Spec spec, const Config& config, VerifierAnswer answer) {
  // It may send the whole request back; what it merely repeats is no change.
  const PartialRequest shown = spec.request.at_most();
  for (const RequestField& field : request_fields()) {
    if (shown.has(field.key) && answer.imposed.text(field.key) == shown.text(field.key)) {
      answer.imposed.erase(field.key);
    }
  }
  if (answer.imposed.has(RequestKey::kParent))
    return invalid("request.parent: a verifier cannot change the parent");
  PartialRequest rest = spec.request;
  for (const RequestKey key : answer.removed) rest.erase(key);
  change_to(spec, std::move(rest), "verifier");
  BINDD_TRY(impose(spec, answer.imposed, config, "verifier"));
  if (answer.action == VerifierAction::kChange) BINDD_TRY(spec.request.checked());
  if (!answer.message.empty()) spec.changed.push_back("verifier: " + answer.message);
  return spec;
}

Result<Spec> apply_ruling(Spec spec, const Config& config, const Ruling& ruling) {
  const bool is_busy = ruling && ruling->action == VerifierAction::kBusy;
  if (is_busy || (ruling && ruling->action == VerifierAction::kReject)) {
    return Error{is_busy ? ErrorKind::kBusy : ErrorKind::kNever,
                 fmt::format("the site's verifier read the request and refused it{}{}",
                             ruling->message.empty() ? "" : ": ", ruling->message)};
  }
  Result<Spec> followed = ruling ? follow_verifier(spec, config, *ruling) : ruling.error();
  if (followed) return followed;

  const std::string failure = "the site's verifier failed: " + followed.error().message;
  const OnFailure outcome = config.verifier->on_failure;
  if (outcome != OnFailure::kAccept)
    return Error{outcome == OnFailure::kBusy ? ErrorKind::kBusy : ErrorKind::kNever, failure};
  spec.changed.push_back(failure);
  return spec;
}

Result<> resolve_auto(PartialRequest& request, std::string_view gpus) {
  std::vector<std::string> devices = request->near;
  if (trim(gpus).empty() || devices.empty()) return Done{};
  std::ranges::replace(devices, "auto", gpus);
  request.erase(RequestKey::kNear);
  return request.set("bnear", fmt::to_string(fmt::join(devices, ","))).context("-gpus");
}

}  // namespace

Result<Spec> fill_gaps(const Config& config, Ask asked) {
  Spec spec{.asked = std::move(asked)};
  spec.request = spec.asked.request;
  const PartialRequest& naming =
      spec.request.has(RequestKey::kPolicy) ? spec.asked.request : config.defaults;
  if (naming.has(RequestKey::kPolicy)) {
    BINDD_ASSIGN(const PartialRequest* policy, find_policy(config, naming->policy));
    fill(spec, *policy, "policy " + naming->policy);
  }
  fill(spec, config.defaults, "defaults");
  if (config.default_unit != Unit{}) {
    PartialRequest unit;
    unit.give(RequestKey::kUnit).unit = config.default_unit;
    fill(spec, unit, "default_unit");
  }
  return spec;
}

Result<Spec> apply_policy(const Config& config, Ask asked, const std::optional<Ruling>& ruling,
                          std::string_view devices) {
  BINDD_ASSIGN(Spec && spec, fill_gaps(config, std::move(asked)));
  if (ruling && config.verifier) {
    BINDD_ASSIGN(spec, apply_ruling(std::move(spec), config, *ruling));
  }
  BINDD_TRY(impose(spec, config.overrides, config, "overrides"));
  BINDD_TRY(resolve_auto(spec.request, devices));
  if (const Result<Request> sound = spec.request.checked(); !sound) {
    return invalid(sound.error().message + changes_in_words(spec.changed));
  }
  return spec;
}

std::string changes_in_words(std::span<const std::string> changed) {
  return changed.empty() ? "" : fmt::format(" ({})", fmt::join(changed, "; "));
}

std::vector<std::string> hopeless_settings(const Site& site) {
  const Ledger empty;
  const auto try_on_idle_host = [&](const std::string& policy) -> Result<> {
    Ask asked;
    if (!policy.empty()) asked.request.give(RequestKey::kPolicy).policy = policy;
    BINDD_ASSIGN(const Spec spec, apply_policy(site.config(), std::move(asked)));
    const Binding job{{.spec = std::make_shared<const Spec>(spec)}};
    BINDD_ASSIGN(const Allocation granted, allocate(Pool::of(job, empty, site, {}), spec));
    // A request for all is cut to the limits, and a policy may be meant for root alone.
    Amounts size = amounts_of(granted, site.topology());
    if (spec.request->amount == kAll) size.cores = 0;
    if (spec.request->gpus == kAll) size.gpus = 0;
    if (policy.empty() && !is_within(site.config().user_limits, {}, size))
      return Error{ErrorKind::kBusy, "it is larger than user_limits"};
    return Done{};
  };
  if (const Result<> plain = try_on_idle_host(""); !plain) {
    return {"a request that leaves every key to the site cannot be granted: " +
            plain.error().message};
  }
  std::vector<std::string> warnings;
  for (const auto& [name, fields] : site.config().policies) {
    if (const Result<> tried = try_on_idle_host(name); !tried) {
      warnings.push_back(
          fmt::format("-bpolicy {} cannot be granted: {}", name, tried.error().message));
    }
  }
  return warnings;
}

}  // namespace bindd
