// Every method but Acquire.
#include "agent/base/text.h"
#include "agent/service/choice.h"
#include "agent/service/naming.h"
#include "agent/service/parameters.h"
#include "agent/service/service.h"
#include "agent/service/suspension.h"

namespace bindd {
namespace {

constexpr Milliseconds kDefaultGrace = 60'000;

json::array explanation(const Arena& arena, const Binding& draft) {
  std::vector<ExplainedStage> stages = arena.explain(*draft.request.checked());
  for (auto change = draft.changed.rbegin(); change != draft.changed.rend(); ++change) {
    stages.insert(stages.begin(), {"policy", *change});
  }
  json::array array;
  for (const auto& [stage, detail] : stages) {
    array.push_back(json::object{{"stage", stage}, {"detail", detail}});
  }
  return array;
}

Result<std::set<std::string>> read_live_jobs(const json::array& jobs) {
  std::set<std::string> live;
  for (const json::value& job : jobs) {
    BINDD_ASSIGN(std::string id, plain_text(job));
    BINDD_TRY(check_job_id(id));
    live.insert(std::move(id));
  }
  return live;
}

Outcome reply_with(json::object parameters) { return Reply{std::move(parameters)}; }

}  // namespace

Result<Outcome> Service::place(const Call& call, Now now) {
  BINDD_ASSIGN(PlaceOrder request, read_place(call.parameters, call.caller));
  request.verdict = call.verdict;
  if (const CpuSet strange = request.busy - site_.topology().cpus(); !strange.empty()) {
    return invalid(
        fmt::format("-busy: the host has no CPU {}; it has {}", strange, site_.topology().cpus()));
  }
  keeper_.reclaim_all();
  BINDD_ASSIGN(const GrantNumber parent, admission_.find_parent(request));
  BINDD_ASSIGN(std::optional<Question> question, question_for(request, "Place", now));
  if (question) return Outcome(*std::move(question));

  BINDD_ASSIGN(Binding draft, admission_.draft(request, parent, now));
  Arena arena = Arena::for_job(site_, ledger(), draft, now.wall);
  arena.add_busy(request.busy);
  Stage ignored{};
  const Result<> settled = admission_.settle(draft, arena, now, ignored);
  Reply reply = settled ? Reply{answers(now).placement(draft)} : to_reply(settled.error());
  if (request.explain) reply.parameters["explain"] = explanation(arena, draft);
  return Outcome(std::move(reply));
}

Result<Outcome> Service::reserve(const Call& call, Now now) {
  BINDD_ASSIGN(ReserveOrder request, read_reserve(call.parameters, call.caller, now));
  request.verdict = call.verdict;
  if (!call.caller.privileged) return Error{ErrorKind::kDenied, "only root may reserve CPUs"};
  keeper_.reclaim_all();
  if (const Binding* existing = ledger().find(key_of(request))) {
    if (existing->reservation == request.period && existing->ask == request.ask) {
      return grant_reply(*existing, now);
    }
    return invalid(name_of(*existing) + " exists with other times or another request");
  }
  BINDD_ASSIGN(std::optional<Question> question, question_for(request, "Reserve", now));
  if (question) return Outcome(*std::move(question));

  BINDD_ASSIGN(Binding draft, admission_.draft(request, kNoParent, now));
  draft.reservation = request.period;
  draft.walltime_ends.reset();
  Stage ignored{};
  const Arena arena = Arena::for_reservation(site_, ledger(), request.period, now.wall);
  BINDD_TRY(choose_cpus(arena, site_.config(), draft, ignored).context("it cannot be guaranteed"));
  BINDD_ASSIGN(const Binding* reservation, keeper_.add(std::move(draft)));
  keeper_.log(Severity::kInfo,
              fmt::format("reserved {} from {} until {}", log_fields(*reservation),
                          format_time(request.period.from), format_time(request.period.until)));
  return grant_reply(*reservation, now);
}

Result<Outcome> Service::attach(const Call& call, Now now) {
  BINDD_ASSIGN(const AttachOrder request, read_attach(call.parameters));
  if (request.in_place && !call.caller.privileged) {
    return Error{ErrorKind::kDenied, "-in_place: only root may change another's cgroup"};
  }
  keeper_.reclaim_reported();
  BINDD_ASSIGN(const Binding* binding, find_job(ledger(), call.caller, request.job));
  BINDD_ASSIGN(const ProcessId process, keeper_.tracker().identify(request.pid).context("-pid"));
  AttachOptions options{.cgroup = request.cgroup};
  if (request.in_place) options.method = AttachOptions::Method::kInPlace;
  if (request.mask_only) options.method = AttachOptions::Method::kMaskOnly;
  BINDD_TRY(admission_.attach(call.caller, binding->grant, process, request.slot, options));
  return grant_reply(*binding, now);
}

Result<Outcome> Service::release(const Call& call, Now) {
  ObjectReader in(call.parameters, "-");
  in.require("job");
  const JobName name = read_job_name(in);
  const std::optional<GrantNumber> wanted = in.integer("grant", 0, INT64_MAX);
  const bool force = in.flag("force").value_or(false);
  BINDD_TRY(in.finish());

  const auto reply = [&](bool released, std::string_view state) {
    return reply_with({{"job", name.id}, {"released", released}, {"state", state}});
  };
  Result<const Binding*> found = find_job(ledger(), call.caller, name, Include::kLingering);
  if (wanted) {
    found = ledger().find(*wanted);
    if (!*found || (*found)->key.id != name.id ||
        (*found)->key.source != name.source.value_or((*found)->key.source)) {
      return reply(false, "unknown");
    }
  }
  if (!found && found.error().kind == ErrorKind::kNotFound) return reply(false, "unknown");
  BINDD_ASSIGN(const Binding* binding, found);
  BINDD_TRY(check_may_manage(*binding, call.caller));

  const GrantNumber grant = binding->grant;
  const GrantNumber parent = binding->parent;
  keeper_.end(grant, fmt::format("user {} released it", call.caller.uid));
  if (force && ledger().find(grant)) {
    BINDD_TRY(keeper_.evict(grant));
  }
  keeper_.reclaim(parent);
  return reply(true, ledger().find(grant) ? "lingering" : "released");
}

// Suspend, Resume and Repair.
Result<Outcome> Service::manage(const Call& call, Now now) {
  ObjectReader in(call.parameters, "-");
  in.require("job");
  const JobName name = read_job_name(in);
  BINDD_TRY(in.finish());
  keeper_.reclaim_all();
  const bool repairs = call.method == "Repair";
  BINDD_ASSIGN(const Binding* binding, find_job(ledger(), call.caller, name,
                                                repairs ? Include::kLingering : Include::kLive));
  BINDD_TRY(check_may_manage(*binding, call.caller));
  if (repairs) {
    BINDD_TRY(keeper_.enforce(binding->grant));
  } else if (call.method == "Suspend") {
    BINDD_TRY(suspend(keeper_, binding->grant, now));
  } else {
    BINDD_TRY(resume(site_, keeper_, binding->grant, now));
  }
  return grant_reply(*binding, now);
}

Result<Outcome> Service::reconcile(const Call& call, Now now) {
  ObjectReader in(call.parameters, "-");
  in.require("source");
  in.require("jobs");
  const std::string source = in.job_id("source").value_or("");
  const json::array* jobs = in.array("jobs");
  const Milliseconds grace = in.duration("grace").value_or(kDefaultGrace);
  BINDD_TRY(in.finish());
  BINDD_ASSIGN(std::set<std::string> unknown, read_live_jobs(*jobs).context("-jobs"));

  std::vector<std::string> released;
  std::vector<std::string> spared;
  std::vector<GrantNumber> dead;
  for (const auto& [grant, binding] : ledger().bindings()) {
    if (binding.key.source != source || binding.key.creator != call.caller.uid) continue;
    if (binding.ended || binding.reservation || unknown.erase(binding.key.id) > 0) continue;
    if (ledger().level_below(binding.parent) != kNoParent) continue;
    // The scheduler may have made its list before this job began.
    const bool is_young = now.wall - binding.since < grace;
    (is_young ? spared : released).push_back(binding.key.id);
    if (!is_young) dead.push_back(grant);
  }
  for (const GrantNumber grant : dead) keeper_.end(grant, "its scheduler no longer lists it");

  Outcome outcome = reply_with({{"released", to_json(released)},
                                {"spared", to_json(spared)},
                                {"unknown", json::array(unknown.begin(), unknown.end())}});
  if (call.caller.privileged && unknown_jobs_[source] != unknown) {
    unknown_jobs_[source] = std::move(unknown);
    ++own_changes_;
  }
  return outcome;
}

json::object Service::host_status(Now now) const {
  json::object answer = answers(now).status();
  json::array waiters;
  for (const Waiter& waiter : waiters_) {
    const AcquireOrder& call = waiter.call;
    const Request request = *call.ask.request.checked();
    json::object entry = {{"job", shown_id(call)},
                          {"uid", call.owner.value_or(call.caller.uid)},
                          {"binding", binding_word(request)},
                          {"slots", request.slots},
                          {"since", waiter.arrival.wall / 1000}};
    if (const Binding* parent = ledger().find(waiter.parent)) entry["parent"] = parent->key.id;
    waiters.push_back(std::move(entry));
  }
  answer["waiters"] = std::move(waiters);

  std::vector<std::string> unknown;
  for (const auto& [source, ids] : unknown_jobs_) {
    for (const std::string& id : ids) {
      if (!find_job(ledger(), {.privileged = false}, {id, source})) {
        unknown.push_back(fmt::format("{}:{}", source, id));
      }
    }
  }
  answer["unknown"] = to_json(unknown);
  std::vector<std::string> warnings;
  for (const auto& [topic, text] : warnings_) {
    if (!text.empty()) warnings.push_back(printable(text));
  }
  answer["warnings"] = to_json(warnings);
  return answer;
}

Result<Outcome> Service::status(const Call& call, Now now) {
  ObjectReader in(call.parameters, "-");
  const JobName name = read_job_name(in);
  const std::optional<int> slot = read_slot(in);
  const bool detail = in.flag("detail").value_or(false);
  const bool mine = in.flag("mine").value_or(false);
  BINDD_TRY(in.finish());
  if (name.id.empty() && !mine) {
    keeper_.reclaim_all();
    return reply_with(host_status(now));
  }

  keeper_.reclaim_reported();
  keeper_.reclaim_named(name.id);
  const Binding* binding = mine ? admission_.binding_around(call.caller) : nullptr;
  if (mine && !binding) return Error{ErrorKind::kNotFound, "the caller runs in no binding"};
  if (!mine) {
    BINDD_ASSIGN(binding, find_job(ledger(), call.caller, name, Include::kLingering));
  }
  if (!slot && !detail) return grant_reply(*binding, now);
  BINDD_ASSIGN(const CpuSet cpus, slot ? slot_cpus(*binding, *slot) : binding->cpus);
  return reply_with(answers(now).detailed_grant(*binding, cpus));
}

Result<Outcome> Service::topology(const Call& call, Now) {
  BINDD_TRY(ObjectReader(call.parameters, "-").finish());
  return reply_with(describe_topology(site_.topology()));
}

Result<Outcome> Service::report_stats(const Call& call, Now now) {
  BINDD_TRY(ObjectReader(call.parameters, "-").finish());
  json::object answer = stats_.to_json();
  answer["uptime"] = (now.since_boot - started_) / 1000;
  answer["releases"] = keeper_.releases();
  return reply_with(std::move(answer));
}

}  // namespace bindd
