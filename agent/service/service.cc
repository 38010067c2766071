#include "agent/service/service.h"

#include <concepts>

#include "agent/api/decode.h"
#include "agent/service/admit/attachment.h"
#include "agent/service/admit/authorize.h"
#include "agent/service/admit/draft.h"
#include "agent/service/plan/gpu_access.h"
#include "agent/service/reconciliation.h"
#include "agent/service/recovery.h"
#include "agent/service/report/answers.h"
#include "agent/service/report/queries.h"

namespace bindd {
namespace {

void keep_earlier(std::optional<Milliseconds>& earliest, std::optional<Milliseconds> time) {
  if (time) earliest = std::min(earliest.value_or(*time), *time);
}

// A request stays in memory and in the journal, and root waits while a call is checked. The limit
// has room for a filter and two CPU lists, or for a list of a few thousand jobs.
Result<> check_size(const Caller& caller, std::string_view method, const json::object& parameters,
                    const Topology& topology) {
  const size_t limit =
      method == ReconcileCall::kMethod ? 128 << 10 : 8192 + size_t{12} * topology.thread_count();
  if (caller.privileged || json::serialize(parameters).size() <= limit) return Done{};
  return invalid(fmt::format(
      "the request is larger than the limit of {} bytes for a user on this host", limit));
}

// A repeat of these calls is only told of the grant. Acquire, Release and Reconcile have more to
// do.
template <typename Call>
constexpr bool kChangesOneGrant =
    std::derived_from<Call, JobCall> || std::same_as<Call, AttachCall> ||
    std::same_as<Call, ResizeCall> || std::same_as<Call, ReserveCall>;

Released nothing_released(const Ledger& ledger, const WaitQueue& queue, const Caller& caller,
                          const ReleaseCall& call) {
  Released answer{call.job.id};
  if (call.grant || call.job.creator || call.job.source) return answer;
  std::vector<JobKey> namesakes = queue.waiting_as(call.job.id);
  for (const Binding* binding : ledger.with_id(call.job.id)) namesakes.push_back(binding->key);
  for (const JobKey& job : namesakes) {
    if (job.creator == caller.uid) continue;
    answer.warning =
        fmt::format("user {0} made job {1}, so it was left alone; -creator {0} ends it",
                    job.creator, printable(job.id));
  }
  return answer;
}

Result<Period> period_of(const ReserveCall& call, Moment now) {
  Period period;
  BINDD_ASSIGN(period.from, parse_time(call.from, now.wall).context("-from"));
  BINDD_ASSIGN(period.until, parse_time(call.until, now.wall).context("-until"));
  if (period.until <= period.from) return invalid("-until: the end must be later than -from");
  if (period.until <= now.wall)
    return invalid(fmt::format("-until: {} is in the past", format_time(period.until)));
  return period;
}

}  // namespace

Service::Service(Site site, Backends backends, Log log, std::string history_path,
                 std::string queue_path)
    : site_(std::move(site)),
      backends_(backends),
      log_(std::move(log)),
      queue_(ledger(), site_, events_, std::move(queue_path)),
      history_(ledger(), std::move(history_path)) {
  subscribe(event_log_);
  subscribe(stats_);
  subscribe(queue_);
  subscribe(job_lister_);
  subscribe(history_);
}

void Service::recover(Moment now, Milliseconds last_seen) {
  started_ = now;
  history_.begin_recovery(now, last_seen);
  warnings_["recovery"] =
      Recovery(site_, backends_, committer_, reaper_, log_).run(now, history_.last_loaded());
  history_.end_recovery();
  queue_.recover(backends_.tracker, now);
  confine_all();
}

void Service::change_site(Site site) {
  site.set_gpu_strangers(site_.gpu_strangers());
  site_ = std::move(site);
  // The memory of CPUs that were offline at the start is known only now.
  Plan planned{.urgency = Urgency::kFact};
  for (const auto& [grant, binding] : ledger().bindings()) {
    Allocation allocation = binding.allocation;
    add_memory(site_.topology(), allocation);
    if (allocation != binding.allocation)
      planned.change.put.emplace_back(binding).allocation = std::move(allocation);
  }
  (void)committer_.commit(std::move(planned));
  confine_all();
  events_.emit(&Subscriber::on_site);
}

void Service::confine_all() {
  for (const auto& [grant, binding] : ledger().bindings()) {
    if (const Result<> confined = committer_.confine(binding); !confined) {
      log_(Severity::kWarning,
           fmt::format("cannot confine {}: {}", log_fields(binding), confined.error().message));
    }
  }
}

void Service::set_warning(const std::string& topic, std::string text) {
  if (text == warnings_[topic]) return;
  if (!text.empty()) log_(Severity::kWarning, text);
  warnings_[topic] = std::move(text);
  events_.emit(&Subscriber::on_notice);
}

void Service::restore_store() {
  const Result<> restored = backends_.store.restore(ledger());
  set_warning(
      "store",
      restored ? "" : "the agent's files lack its latest changes: " + restored.error().message);
}

void Service::catch_up(Moment now) {
  history_.set_time(now);
  reaper_.reap_reported();
  reaper_.reap_expired(now);
  std::erase_if(begun_, [&](GrantNumber grant) {
    const Reservation* reservation = ledger().find_reservation(grant);
    return !reservation || !reservation->has_begun(now);  // the clock may have been set back
  });
  for (const auto& [grant, reservation] : ledger().reservations()) {
    if (reservation.has_begun(now) && begun_.insert(grant).second) {
      events_.emit(&Subscriber::on_reservation, Event{Event::Kind::kBegan, grant}, reservation);
    }
  }
}

std::vector<LateAnswer> Service::advance(Moment now, const HasLeft& has_left,
                                         const HasTime& has_time) {
  history_.set_time(now);
  if (queue_.has_alarm_due(now)) reaper_.reap_overdue();
  return queue_.serve(now, has_left, has_time);
}

Reply Service::turn_away(Ticket ticket, const Error& error) {
  Reply reply = queue_.turn_away(queue_.at(ticket), {error});
  queue_.remove(ticket);
  return reply;
}

std::shared_ptr<const HostReport> Service::report(Moment now, const HasTime& has_time) {
  if (!waiter_lister_.prepare(now, has_time)) return nullptr;
  std::optional<HostReport::Jobs> jobs = job_lister_.list(now, has_time);
  if (!jobs) return nullptr;
  return std::make_shared<const HostReport>(site_, status_without_jobs(now), *std::move(jobs));
}

Service::Alarms Service::alarms() const {
  Alarms alarms{.since_boot = queue_.next_alarm()};
  if (const Binding* binding = ledger().next_to_expire())
    keep_earlier(alarms.since_boot, binding->lifetime.expires);
  for (const auto& [grant, reservation] : ledger().reservations()) {
    keep_earlier(alarms.wall,
                 begun_.contains(grant) ? reservation.period.until : reservation.period.from);
  }
  return alarms;
}

template <typename Call>
Response Service::dispatch(CallContext& context, const json::object& parameters, Moment now) {
  Result<Call> call = decode_call<Call>(parameters);
  if (!call && Call::kMethod == AcquireCall::kMethod) stats_.count({call.error()});
  if constexpr (kChangesOneGrant<Call>) {
    const Result<GrantNumber> repeated = find_repeated(ledger(), context);
    if (!repeated) return to_reply(repeated.error());
    if (*repeated != kNoGrant) return grant_reply(context, *repeated, now);
  }
  history_.set_patient(context.caller.privileged);
  Result<Response> response = call ? answer(context, *std::move(call), now) : call.error();
  history_.set_patient(false);
  if (!response && must_wait_for_walk(response.error())) return Postponed{};
  return response ? *std::move(response) : to_reply(response.error());
}

Response Service::handle(CallContext context, std::string_view method,
                         const json::object& parameters, Moment now) {
  static constexpr auto kMethods = []<typename... Calls>(std::type_identity<std::tuple<Calls...>>) {
    return std::array{std::pair(Calls::kMethod, &Service::dispatch<Calls>)...};
  }(std::type_identity<AllCalls>());
  const Result<> small = check_size(context.caller, method, parameters, site_.topology());
  if (!small) return to_reply(small.error());
  for (const auto& [name, dispatch] : kMethods) {
    if (name != method) continue;
    Response response = (this->*dispatch)(context, parameters, now);
    // A call that came back for its place in the queue may have been answered at once.
    if (std::holds_alternative<Reply>(response)) queue_.remove(context);
    return response;
  }
  return varlink_error("MethodNotFound", "method", fmt::format("{}.{}", kInterface, method));
}

// Finds out where the caller runs, for a call whose answer depends on that.
void Service::locate(Caller& caller, std::string_view source) const {
  if (!caller.process) return;
  if (!caller.privileged) caller.cpus = backends_.controller.cpuset_of(*caller.process);
  if (!caller.privileged || source.empty())
    caller.runs_in = binding_around(ledger(), backends_.tracker, *caller.process);
}

Response Service::grant_reply(const CallContext& context, GrantNumber grant, Moment now) {
  keep_receipt(committer_, context, grant);
  return to_reply(Answers(ledger(), site_, now).grant(grant, backends_.tracker));
}

Result<Response> Service::answer(CallContext& context, AcquireCall&& call, Moment now) {
  locate(context.caller, call.source);
  return acquirer_.acquire(context, std::move(call), now);
}

Result<Response> Service::answer(CallContext& context, const ReserveCall& call, Moment now) {
  const Caller& caller = context.caller;
  Reservation draft{
      {.key = {call.job, call.source, caller.uid}, .owner = caller.uid}, {}, call.users};
  BINDD_ASSIGN(draft.period, period_of(call, now));
  if (!caller.privileged) return Error{ErrorKind::kDenied, "only root may reserve CPUs"};

  reaper_.reap_overdue();
  const Reservation* same = ledger().find_reservation(draft.key);
  if (same && same->period == draft.period && same->users == call.users &&
      same->asked().request == call.request) {
    return grant_reply(context, same->grant, now);
  }
  if (const Binding* job = ledger().find(draft.key); same || job) {
    return invalid((same ? name_of(*same) : name_of(*job)) +
                   " exists with other times or another request");
  }
  // Site policy sees it as it would a job.
  const AcquireCall alike{.job = call.job, .source = call.source, .request = call.request};
  if (needs_ruling(site_.config(), context))
    return question_for(ReserveCall::kMethod, ledger(), site_, caller, alike, now);
  BINDD_ASSIGN(const Binding as_job,
               draft_binding(ledger(), site_, caller, alike, kNoGrant, context.ruling, now));
  draft.spec = as_job.spec;
  BINDD_ASSIGN(Plan planned, plan(ledger(), site_, NewReservation{std::move(draft)}, now));
  const GrantNumber grant = planned.change.reserve.front().grant;
  BINDD_TRY(committer_.commit(std::move(planned)));
  return grant_reply(context, grant, now);
}

Result<Response> Service::answer(CallContext& context, const AttachCall& call, Moment now) {
  const Caller& caller = context.caller;
  if (call.in_place && !caller.privileged) {
    return Error{ErrorKind::kDenied,
                 "-in_place: only root may change a cgroup that the agent did not make"};
  }
  BINDD_ASSIGN(const GrantNumber grant, find_job(ledger(), caller, call.job));
  if (caller.process && caller.process->pid == call.pid) locate(context.caller, "");
  ProcessToBind attachment{.options = {.cgroup = call.cgroup}};
  BINDD_ASSIGN(attachment.process, backends_.tracker.identify(call.pid).context("-pid"));
  if (call.in_place) attachment.options.method = AttachOptions::Method::kInPlace;
  if (call.mask_only) attachment.options.method = AttachOptions::Method::kMaskOnly;

  BINDD_ASSIGN(const Binding* binding, binding_to_join(ledger(), caller, grant));
  Plan planned;
  if (call.anchor) {
    BINDD_TRY(check_may_manage(ledger(), caller, grant));
    planned.change.put.emplace_back(*binding).lifetime.anchor = {attachment.process};
  }
  BINDD_TRY(add_attachment(planned, ledger(), backends_, caller, *binding, std::move(attachment),
                           call.slot));
  BINDD_TRY(committer_.commit(std::move(planned)));
  return grant_reply(context, grant, now);
}

// kNoOneGrant if there is no such job.
Result<GrantNumber> Service::find_to_release(const CallContext& context,
                                             const ReleaseCall& call) const {
  if (call.grant) {
    const Holding* holding = ledger().find_holding(*call.grant);
    const bool is_meant = holding && holding->key.id == call.job.id &&
                          holding->key.source == call.job.source.value_or(holding->key.source);
    return is_meant ? *call.grant : kNoOneGrant;
  }
  // Root's own job may have ended already, and a user's job may have the same id.
  JobName name = call.job;
  if (context.caller.privileged && !name.creator) name.creator = context.caller.uid;
  const Result<GrantNumber> found = find_job(ledger(), context.caller, name, Include::kLingering);
  return !found && found.error().kind == ErrorKind::kNotFound ? kNoOneGrant : found;
}

Result<Response> Service::answer(CallContext& context, const ReleaseCall& call, Moment /*now*/) {
  const Caller& caller = context.caller;
  // By now the name may lead to another job, so a repeat goes by its receipt.
  GrantNumber grant = ledger().grant_of_call(caller.uid, context.id);
  std::optional<Receipt> receipt;
  if (grant == kNoGrant) {
    BINDD_ASSIGN(std::optional<Plan> cancellation, queue_.cancel(caller, call));
    if (cancellation) {
      BINDD_TRY(committer_.commit(with_receipt(*std::move(cancellation), context, kNoOneGrant)));
      return Response(to_reply(Released{call.job.id, true, ReleaseState::kReleased}));
    }
    BINDD_ASSIGN(grant, find_to_release(context, call));
    if (context.id != 0) receipt = {caller.uid, context.id, grant};
  }
  if (grant == kNoOneGrant) {
    keep_receipt(committer_, context, grant);
    return Response(to_reply(nothing_released(ledger(), queue_, caller, call)));
  }
  if (ledger().find_holding(grant)) {
    BINDD_TRY(check_may_manage(ledger(), caller, grant));
    const GrantNumber parent = ledger().find(grant) ? ledger().at(grant).parent : kNoGrant;
    // The jobs of a reservation outlast it.
    const std::set<GrantNumber> jobs =
        ledger().find(grant) ? std::set{grant} : ledger().children_of(grant);
    for (const GrantNumber job : jobs) {
      BINDD_TRY(check_not_paused_on(job));
      // Its processes may go back to its parent.
      if (call.force || ledger().at(job).origin.process) BINDD_TRY(check_not_paused_on(parent));
    }
    BINDD_TRY(reaper_.end_on_request({grant, EndCause::kReleased, caller.uid}, receipt));
    if (const Binding* left = ledger().find(grant);
        left && caller.process && left->origin.process == caller.process) {
      if (const Result<> back = return_to_origin(committer_, backends_, *left); !back) {
        log_(Severity::kWarning, fmt::format("cannot unbind the process of {}: {}",
                                             log_fields(ledger().at(grant)), back.error().message));
      }
      reaper_.reap(grant);
    }
    for (const GrantNumber job : jobs) {
      if (call.force && ledger().find(job)) BINDD_TRY(reaper_.evict(job));
    }
    reaper_.reap(parent);
  }
  return Response(to_reply(
      Released{call.job.id, true,
               ledger().find(grant) ? ReleaseState::kLingering : ReleaseState::kReleased}));
}

Result<GrantNumber> Service::find_to_manage(const Caller& caller, const JobName& name,
                                            Include include) {
  reaper_.reap_named(name.id);
  BINDD_ASSIGN(const GrantNumber grant, find_job(ledger(), caller, name, include));
  BINDD_TRY(check_may_manage(ledger(), caller, grant));
  BINDD_TRY(check_not_paused_on(grant));
  return grant;
}

Result<Response> Service::answer(CallContext& context, const ResizeCall& call, Moment now) {
  BINDD_ASSIGN(const GrantNumber grant, find_to_manage(context.caller, call.job, Include::kLive));
  if (!ledger().find(grant))
    return invalid(name_of(ledger(), grant) + " cannot be resized; release it, and reserve again");
  return resizer_.resize(context, grant, call, now);
}

Result<Response> Service::answer(CallContext& context, const SuspendCall& call, Moment now) {
  BINDD_ASSIGN(const GrantNumber grant, find_to_manage(context.caller, call.job, Include::kLive));
  if (!ledger().find(grant))
    return invalid(name_of(ledger(), grant) + " cannot be suspended; release cancels it");
  if (!context.caller.privileged && !ledger().at(grant).is_suspended()) {
    BINDD_TRY(committer_.walk(
        grant, [&] { return check_tree_is_stopped(ledger(), backends_.tracker, grant); }));
  }
  BINDD_ASSIGN(Plan planned, plan(ledger(), site_, Suspension{grant}, now));
  BINDD_TRY(committer_.commit(with_receipt(std::move(planned), context, grant)));
  return grant_reply(context, grant, now);
}

Result<Response> Service::answer(CallContext& context, const ResumeCall& call, Moment now) {
  reaper_.reap_overdue();
  BINDD_ASSIGN(const GrantNumber grant, find_to_manage(context.caller, call.job, Include::kLive));
  if (ledger().find(grant)) {
    BINDD_ASSIGN(Plan planned, plan(ledger(), site_, Resumption{grant}, now));
    const Binding& job = ledger().at(grant);
    if (const Contender contender{job.drawn_from(), job.owner, context.caller.privileged};
        restraint_.concerns(contender)) {
      BINDD_ASSIGN(planned, restraint_.apply(std::move(planned), contender, now));
    }
    BINDD_TRY(committer_.commit(with_receipt(std::move(planned), context, grant)));
  }
  return grant_reply(context, grant, now);
}

Result<Response> Service::answer(CallContext& context, const RepairCall& call, Moment now) {
  BINDD_ASSIGN(const GrantNumber grant,
               find_to_manage(context.caller, call.job, Include::kLingering));
  if (const Binding* binding = ledger().find(grant)) BINDD_TRY(committer_.confine(*binding));
  return grant_reply(context, grant, now);
}

Result<Response> Service::answer(CallContext& context, ReconcileCall call, Moment now) {
  const Caller& caller = context.caller;
  // The list of a repeat is older than the jobs that it lacks.
  if (ledger().grant_of_call(caller.uid, context.id) != kNoGrant) call.grace = INT64_MAX;
  const auto [answer, dead] = reconcile(ledger(), caller.uid, call, now);
  for (const GrantNumber grant : dead) BINDD_TRY(check_not_paused_on(grant));
  for (const GrantNumber grant : dead)
    BINDD_TRY(reaper_.end_on_request({grant, EndCause::kNotListed}));
  keep_receipt(committer_, context, kNoOneGrant);

  std::vector<JobKey> keys;
  keys.reserve(answer.unknown.size());
  for (const std::string& id : answer.unknown) keys.push_back({id, call.source, caller.uid});
  if (caller.privileged && std::exchange(unknown_jobs_[call.source], keys) != keys)
    events_.emit(&Subscriber::on_notice);
  return Response(to_reply(answer));
}

Result<Response> Service::answer(CallContext& context, const PlaceCall& call, Moment now) {
  locate(context.caller, call.source);
  if (needs_ruling(site_.config(), context))
    return question_for(PlaceCall::kMethod, ledger(), site_, context.caller, acquire_of(call), now);
  auto [placement, stages] = preview(ledger(), site_, context, call, now, &restraint_);
  if (!placement) return Response(to_reply(placement.error(), std::move(stages)));
  return Response(to_reply(ExplainedPlacement{*std::move(placement), std::move(stages)}));
}

HostStatus Service::status_without_jobs(Moment now) {
  HostStatus status = Answers(ledger(), site_, now).status(backends_.tracker);
  status.enforcement = backends_.controller.strongest();
  status.waiters = waiter_lister_.list(now);
  for (const auto& [source, keys] : unknown_jobs_) {
    for (const JobKey& key : keys) {
      if (!ledger().find(key)) status.unknown.push_back(fmt::format("{}:{}", source, key.id));
    }
  }
  for (const auto& [topic, text] : warnings_) {
    if (!text.empty()) status.warnings.push_back(printable(text));
  }
  return status;
}

Result<Response> Service::answer(CallContext& context, const JobStatusCall& call,
                                 Moment now) const {
  if (call.job.id.empty() && !call.mine) return Response(Reported{call.brief});
  GrantNumber grant = kNoGrant;
  if (call.mine) {
    locate(context.caller, "");
    grant = context.caller.runs_in;
    if (grant == kNoGrant) return Error{ErrorKind::kNotFound, "the caller runs in no binding"};
  } else {
    BINDD_ASSIGN(grant, find_job(ledger(), context.caller, call.job, Include::kLingering));
  }
  BINDD_TRY(resources_of_slot(*ledger().find_holding(grant), call.slot));
  const Answers answers(ledger(), site_, now);
  Grant answer = answers.grant(grant, backends_.tracker, call.slot);
  if (call.slot || call.detail) answers.add_detail(answer, call.slot);
  return Response(to_reply(answer));
}

Result<Response> Service::answer(CallContext& context, const WaitingCall& call, Moment now) {
  BINDD_ASSIGN(const WaiterInfo waiter, waiter_lister_.describe(context.caller, call, now));
  return Response(to_reply(waiter));
}

Result<Response> Service::answer(CallContext& context, const UsageCall& call, Moment /*now*/) {
  return Response(history_.usage(call, context.caller));
}

Result<Response> Service::answer(CallContext& context, const HistoryCall& call, Moment /*now*/) {
  return Response(to_reply(history_.find(call, context.caller, site_.topology())));
}

Result<Response> Service::answer(CallContext& /*context*/, const GpuStrangersCall& /*call*/,
                                 Moment /*now*/) const {
  return Response(to_reply(site_.gpu_strangers()));
}

Result<Response> Service::answer(CallContext& /*context*/, const FitCall& /*call*/,
                                 Moment now) const {
  return Response(to_reply(Answers(ledger(), site_, now).fit()));
}

Result<Response> Service::answer(CallContext& context, const TopologyCall& call,
                                 Moment /*now*/) const {
  if (!call.devices_only) return Response(to_reply(describe_topology(site_.topology())));
  HostDescription host{.devices = describe_devices(site_.topology())};
  if (const GpuSet fenced = fenced_gpus(site_); !fenced.empty() && context.caller.uid != 0) {
    locate(context.caller, "");
    for (DeviceInfo& device : host.devices)
      device.fenced =
          context.caller.runs_in == kNoGrant && device.gpu && fenced.contains(*device.gpu);
  }
  return Response(to_reply(host));
}

Result<Response> Service::answer(CallContext& /*context*/, const StatsCall& /*call*/,
                                 Moment now) const {
  Statistics report = stats_.report();
  report.uptime = (now - started_) / 1000;
  return Response(to_reply(report));
}

}  // namespace bindd
