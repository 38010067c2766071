#include "agent/service/policy.h"

#include "agent/api/object_reader.h"
#include "agent/base/text.h"
#include "agent/placement/explain.h"

namespace bindd {
namespace {

std::optional<std::string> value_of(const PartialRequest& request, std::string_view name) {
  const auto texts = request.texts();
  const auto entry = texts.find(name);
  return entry == texts.end() ? std::nullopt : std::optional(entry->second);
}

// Makes `next` the request, and notes how it differs.
void change_to(ShapedRequest& shaped, PartialRequest next, std::string_view who) {
  std::vector<std::string> differences;
  for (const auto& [name, value] : next.texts()) {
    const std::optional<std::string> old = value_of(shaped.request, name);
    if (old != value)
      differences.push_back(fmt::format("{}={}{}", name, value, old ? ", not " + *old : ""));
  }
  for (const auto& [name, value] : shaped.request.texts()) {
    if (!next.texts().contains(name)) differences.push_back(fmt::format("no {}", name));
  }
  for (const std::string& difference : differences) {
    shaped.changed.push_back(fmt::format("{}: {}", who, difference));
  }
  shaped.request = std::move(next);
}

void fill(ShapedRequest& shaped, const PartialRequest& fields, std::string_view who) {
  if (fields.empty()) return;
  PartialRequest next = shaped.request;
  next.fill_gaps_from(fields);
  change_to(shaped, std::move(next), who);
}

Result<const PartialRequest*> find_policy(const Config& config, const std::string& name) {
  const auto policy = config.policies.find(to_lower(name));
  if (policy != config.policies.end()) return &policy->second;
  std::vector<std::string> names;
  names.reserve(config.policies.size());
  for (const auto& entry : config.policies) names.push_back(entry.first);
  return invalid(fmt::format("-bpolicy: {} is not one of {}", quote(name), join(names, " ")));
}

// `fields` win, and so do the keys of a policy that they newly name.
Result<> impose(ShapedRequest& shaped, PartialRequest fields, const Config& config,
                std::string_view who) {
  if (fields.empty()) return Done{};
  if (const auto name = value_of(fields, "bpolicy")) {
    BINDD_ASSIGN(const PartialRequest* policy, find_policy(config, *name));
    fields.fill_gaps_from(*policy);
  }
  fields.fill_gaps_from(shaped.request);
  change_to(shaped, std::move(fields), who);
  return Done{};
}

enum class Ruling { kAccept, kChange, kReject, kBusy };
constexpr auto names_of(Ruling) {
  return std::to_array<std::string_view>({"accept", "change", "reject", "busy"});
}

// A rejection is a refusal; any other error is the verifier's own fault.
Result<> follow_verifier(ShapedRequest& shaped, const Config& config, std::string_view output) {
  if (trim(output).empty()) return Done{};
  BINDD_ASSIGN(const json::object answer, parse_json_object(output));
  ObjectReader in(answer, "");
  in.require("action");
  const Ruling action = in.choice("action", Ruling::kAccept);
  const std::string message = printable(in.text("message").value_or("").substr(0, 1000));
  const json::object* fields = in.object("request");
  BINDD_TRY(in.finish());
  if (action == Ruling::kReject || action == Ruling::kBusy) {
    return Error{
        action == Ruling::kBusy ? ErrorKind::kBusy : ErrorKind::kNever,
        fmt::format("the site's verifier refused it{}{}", message.empty() ? "" : ": ", message)};
  }

  if (action == Ruling::kChange) {
    if (!fields) return invalid("request: a change needs this");
    ObjectReader request(*fields, "request.");
    PartialRequest imposed = request.request();
    BINDD_TRY(request.finish());
    // It may send the whole request back; what it merely repeats is no change.
    for (const auto& [name, value] : shaped.request.texts()) {
      if (value_of(imposed, name) == value) imposed.erase(find_request_field(name)->key);
    }
    if (imposed.has(RequestKey::kParent)) return invalid("request.parent: this cannot change");
    PartialRequest rest = shaped.request;
    for (const auto& field : *fields) {
      const RequestField* known = find_request_field(field.key());
      if (known && field.value().is_null()) rest.erase(known->key);
    }
    change_to(shaped, std::move(rest), "verifier");
    BINDD_TRY(impose(shaped, std::move(imposed), config, "verifier"));
    BINDD_TRY(shaped.request.checked());
  }
  if (!message.empty()) shaped.changed.push_back("verifier: " + message);
  return Done{};
}

Result<> apply_verdict(ShapedRequest& shaped, const Config& config, const Verdict& verdict) {
  ShapedRequest verified = shaped;
  Result<> followed = verdict ? follow_verifier(verified, config, *verdict) : verdict.error();
  if (followed) shaped = std::move(verified);
  if (followed || (verdict && followed.error().is_refusal())) return followed;

  const std::string failure = "the site's verifier failed: " + followed.error().message;
  const OnFailure outcome = config.verifier->on_failure;
  if (outcome != OnFailure::kAccept) {
    return Error{outcome == OnFailure::kBusy ? ErrorKind::kBusy : ErrorKind::kNever, failure};
  }
  shaped.changed.push_back(failure);
  return Done{};
}

}  // namespace

Result<ShapedRequest> fill_gaps(const Config& config, const PartialRequest& asked) {
  ShapedRequest shaped{asked};
  std::optional<std::string> name = value_of(asked, "bpolicy");
  if (!name) name = value_of(config.defaults, "bpolicy");
  if (name) {
    BINDD_ASSIGN(const PartialRequest* policy, find_policy(config, *name));
    fill(shaped, *policy, "policy " + *name);
  }
  fill(shaped, config.defaults, "defaults");
  if (config.default_unit != Unit{}) {
    PartialRequest unit;
    BINDD_TRY(unit.set("bunit", to_string(config.default_unit)));
    fill(shaped, unit, "default_unit");
  }
  return shaped;
}

Result<ShapedRequest> apply_policy(const Config& config, const PartialRequest& asked,
                                   const std::optional<Verdict>& verdict, std::string_view gpus) {
  BINDD_ASSIGN(ShapedRequest shaped, fill_gaps(config, asked));
  if (verdict && config.verifier) {
    BINDD_TRY(apply_verdict(shaped, config, *verdict));
  }
  BINDD_TRY(impose(shaped, config.overrides, config, "overrides"));
  if (const auto near = value_of(shaped.request, "bnear"); near && !trim(gpus).empty()) {
    std::vector<std::string> devices;
    for (const std::string_view name : split(*near, ',')) {
      devices.emplace_back(name == "auto" ? gpus : name);
    }
    shaped.request.erase(RequestKey::kNear);
    BINDD_TRY(shaped.request.set("bnear", join(devices, ",")).context("-gpus"));
  }
  return shaped;
}

std::vector<std::string> hopeless_settings(const Site& site) {
  const auto try_on_idle_host = [&](const std::string& policy) -> Result<> {
    PartialRequest asked;
    if (!policy.empty()) BINDD_TRY(asked.set("bpolicy", policy));
    BINDD_ASSIGN(const ShapedRequest shaped, apply_policy(site.config(), asked));
    BINDD_ASSIGN(const Request request, shaped.request.checked());
    const Occupancy& idle = site.with_held({});
    const Decision decision = place(idle, request);
    if (decision.granted()) return Done{};
    return invalid(refusal_reason(idle, request, {}, decision, {}));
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
