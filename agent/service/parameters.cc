#include "agent/service/parameters.h"

#include <climits>

#include "agent/base/text.h"
#include "agent/model/topology.h"

namespace bindd {
namespace {

constexpr int64_t kLargestUid = UINT32_MAX - 1;

std::optional<uid_t> read_uid(ObjectReader& in, std::string_view key) {
  return in.integer(key, 0, kLargestUid);
}

std::optional<std::string> read_source(ObjectReader& in) {
  std::optional<std::string> source = in.text("source");
  if (source && !source->empty()) in.accept("source", check_job_id(*source));
  return source;
}

std::string read_cgroup(ObjectReader& in) {
  std::string path = in.text("cgroup").value_or("");
  if (path.size() >= PATH_MAX) in.fail("cgroup", "the path is too long");
  return path;
}

void read_request(ObjectReader& in, const Caller& caller, RequestCall& call) {
  call.caller = caller;
  call.job.source = read_source(in);
  call.ask.request = in.request();
}

void read_scheduler_facts(ObjectReader& in, const Config& config, AcquireOrder& call) {
  Ask& ask = call.ask;
  ask.cpus = in.cpus("cpus");
  ask.overlap = in.flag("overlap").value_or(false);
  ask.implicit = in.flag("implicit").value_or(false);
  const CpuUnit unit = in.choice("counted_unit", config.scheduler_cpu);
  if (const auto counted = in.integer("counted", 1, kMaxThreads)) {
    ask.counted = Count{static_cast<int>(*counted), unit == CpuUnit::kThread};
  }
  call.gpus = in.text("gpus").value_or("");
  call.reservation = in.text("reservation").value_or("");
  if (ask.cpus && ask.cpus->empty()) in.fail("cpus", "at least one CPU is needed");
  if (ask.overlap && !ask.cpus) in.fail("overlap", "this needs -cpus");
  if (ask.implicit && !ask.cpus && !ask.counted) in.fail("implicit", "this needs -counted");
}

std::optional<Milliseconds> read_time(ObjectReader& in, std::string_view key, Now now) {
  in.require(key);
  const std::optional<std::string> text = in.text(key);
  return text ? in.accept(key, parse_time(*text, now.wall)) : std::nullopt;
}

}  // namespace

JobName read_job_name(ObjectReader& in) {
  return {in.job_id("job").value_or(""), read_source(in), read_uid(in, "creator")};
}

std::optional<int> read_slot(ObjectReader& in) { return in.integer("slot", 0, kMaxSlots - 1); }

Result<AcquireOrder> read_acquire(const json::object& parameters, const Caller& caller,
                                  const Config& config, ProcessTracker& tracker) {
  AcquireOrder call;
  ObjectReader in(parameters, "-");
  read_request(in, caller, call);
  read_scheduler_facts(in, config, call);
  call.run = in.flag("run").value_or(false);
  call.slot = read_slot(in);
  call.job.id = in.job_id("job").value_or("");
  call.owner = read_uid(in, "uid");
  call.attempt = in.integer("attempt", 0, INT64_MAX).value_or(0);
  call.ttl = in.duration("ttl");
  call.anchor.cgroup = read_cgroup(in);
  const std::optional<int64_t> pid = in.integer("pid", 1, INT_MAX);
  call.wait = in.flag("wait").value_or(false);
  call.timeout = in.duration("timeout");
  if (!call.run) in.require("job");
  if (call.slot && !call.run) in.fail("slot", "only run takes this");
  if (call.timeout && !call.wait) in.fail("timeout", "this needs -wait");
  if (call.ttl == 0) in.fail("ttl", "more than 0 seconds are needed");
  BINDD_TRY(in.finish());
  BINDD_TRY(call.ask.request.checked());

  if (call.run && !caller.process) {
    return Error{ErrorKind::kEnforcement, "the agent cannot see the calling process"};
  }
  if (pid) {
    BINDD_ASSIGN(call.anchor.process, tracker.identify(static_cast<pid_t>(*pid)).context("-pid"));
  }
  return call;
}

Result<PlaceOrder> read_place(const json::object& parameters, const Caller& caller) {
  PlaceOrder call;
  ObjectReader in(parameters, "-");
  read_request(in, caller, call);
  call.gpus = in.text("gpus").value_or("");
  call.busy = in.cpus("busy").value_or(CpuSet());
  call.explain = in.flag("explain").value_or(false);
  BINDD_TRY(in.finish());
  return call;
}

Result<ReserveOrder> read_reserve(const json::object& parameters, const Caller& caller, Now now) {
  ReserveOrder call;
  ObjectReader in(parameters, "-");
  read_request(in, caller, call);
  in.require("job");
  call.job.id = in.job_id("job").value_or("");
  Reservation& period = call.period;
  period.from = read_time(in, "from", now).value_or(0);
  period.until = read_time(in, "until", now).value_or(0);
  if (const json::array* users = in.array("users")) {
    for (const json::value& user : *users) {
      const auto uid = in.accept("users", parse_integer(json::serialize(user), 0, kLargestUid));
      period.users.push_back(static_cast<uid_t>(uid.value_or(0)));
    }
  }
  if (period.until <= period.from) in.fail("until", "this must be later than -from");
  if (period.until <= now.wall) in.fail("until", format_time(period.until) + " is past");
  for (const std::string_view key : {"parent", "walltime"}) {
    if (call.ask.request.texts().contains(key)) in.fail(key, "a reservation takes none");
  }
  BINDD_TRY(in.finish());
  return call;
}

Result<AttachOrder> read_attach(const json::object& parameters) {
  ObjectReader in(parameters, "-");
  in.require("job");
  in.require("pid");
  AttachOrder call{.job = read_job_name(in),
                   .pid = static_cast<int>(in.integer("pid", 1, INT_MAX).value_or(0)),
                   .slot = read_slot(in),
                   .in_place = in.flag("in_place").value_or(false),
                   .mask_only = in.flag("mask_only").value_or(false),
                   .cgroup = read_cgroup(in)};
  if (call.in_place && call.mask_only) in.fail("mask_only", "this contradicts -in_place");
  if (!call.cgroup.empty() && !call.in_place) in.fail("cgroup", "this needs -in_place");
  BINDD_TRY(in.finish());
  return call;
}

}  // namespace bindd
