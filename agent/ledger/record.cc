#include "agent/ledger/record.h"

#include "agent/api/decode.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

// What is stored in another form than a Binding has it.
struct StoredState {
  GrantNumber drawn_from = kNoGrant;
  std::optional<Milliseconds> walltime_ends;
  std::optional<Milliseconds> walltime_ends_boot;
  std::optional<Milliseconds> suspended_at;
  std::optional<Milliseconds> suspended_at_boot;
  bool suspended_alone = false;
  bool ended = false;
  std::optional<Milliseconds> since_boot;
};

// Each stored field, once, for writing and for reading. Renaming one is a change of format.
void holding_fields(auto& holding, auto& spec, auto& visit) {
  visit("grant", holding.grant);
  visit("job", holding.key.id);
  visit("source", holding.key.source);
  visit("creator", holding.key.creator);
  visit("owner", holding.owner);
  visit("asked", spec.asked.request);
  visit("chosen", spec.asked.cpus);
  visit("overlap", spec.asked.overlap);
  visit("implicit", spec.asked.implicit);
  visit("counted", spec.asked.counted);
  visit("request", spec.request);
  visit("changed", spec.changed);
  visit("cpus", holding.allocation.cpus);
  visit("slots", holding.allocation.slots);
  visit("gpus", holding.allocation.gpus);
  visit("given_gpus", spec.given_gpus);
  visit("relaxed", holding.allocation.relaxed);
  visit("since", holding.since.wall);
}

void binding_fields(auto& binding, auto& state, auto& visit) {
  visit("parent", state.drawn_from);
  visit("attempt", binding.attempt);
  visit("unbound", binding.unbound);
  visit("run", binding.lifetime.ends_when_empty);
  visit("awaited", binding.lifetime.awaited);
  visit("anchor_process", binding.lifetime.anchor.process);
  visit("anchor_cgroup", binding.lifetime.anchor.cgroup);
  visit("ttl", binding.lifetime.ttl);
  visit("expires", binding.lifetime.expires);
  visit("since_boot", state.since_boot);
  visit("walltime_ends", state.walltime_ends);
  visit("walltime_ends_boot", state.walltime_ends_boot);
  visit("suspended_at", state.suspended_at);
  visit("suspended_at_boot", state.suspended_at_boot);
  visit("suspension", binding.suspension);
  visit("suspended_alone", state.suspended_alone);
  visit("ended", state.ended);
  visit("enforcement", binding.presence.enforcement);
  visit("cgroup", binding.presence.cgroup.directory);
  visit("in_place", binding.presence.cgroup.in_place);
  visit("original_cpus", binding.presence.cgroup.original_cpus);
  visit("processes", binding.presence.processes);
  visit("warning", binding.presence.warning);
  visit("origin_process", binding.origin.process);
  visit("origin_mask", binding.origin.mask);
  visit("origin_cgroup", binding.origin.cgroup);
  visit("origin_grant", binding.origin.grant);
  visit("resized", binding.is_resized);
  visit("queued", binding.queued);
  visit("held_time_offset", binding.held_time_offset);
}

StoredState stored_state(const Binding& binding) {
  StoredState state{.drawn_from = binding.drawn_from(),
                    .suspended_alone = binding.state == BindingState::kSuspended,
                    .ended = binding.is_lingering(),
                    .since_boot = binding.since.since_boot};
  if (binding.walltime_ends) {
    state.walltime_ends = binding.walltime_ends->wall;
    state.walltime_ends_boot = binding.walltime_ends->since_boot;
  }
  if (binding.is_suspended()) {
    state.suspended_at = binding.suspended_at.wall;
    state.suspended_at_boot = binding.suspended_at.since_boot;
  }
  return state;
}

void take_state(const StoredState& state, Moment now, Binding& binding) {
  const auto dated = [&](Milliseconds wall, std::optional<Milliseconds> since_boot) {
    return Moment{wall,
                  since_boot.value_or(now.since_boot +
                                      std::clamp<Milliseconds>(wall, 0, INT64_MAX / 2) - now.wall)};
  };
  binding.parent = state.drawn_from;
  binding.since = dated(binding.since.wall, state.since_boot);
  if (state.walltime_ends)
    binding.walltime_ends = dated(*state.walltime_ends, state.walltime_ends_boot);
  if (state.ended) {
    binding.state = BindingState::kLingering;
  } else if (state.suspended_at) {
    // A record without the boot's clock does not tell. Alone is the safe guess: such a child still
    // resumes with its parent wherever there is room, and never holds it back.
    const bool alone = state.suspended_alone || !state.suspended_at_boot;
    binding.state = alone ? BindingState::kSuspended : BindingState::kSuspendedWithParent;
    binding.suspended_at = dated(*state.suspended_at, state.suspended_at_boot);
  }
}

template <typename... Members>
Result<> decode_tuple(const json::value& value, Members&... members) {
  if (!value.is_array() || value.get_array().size() != sizeof...(members))
    return invalid("another array is expected");
  const json::value* element = value.get_array().begin();
  Result<> read = Done{};
  (void)((read = decode_value(*element++, Field{}, members)) && ...);
  return read;
}

}  // namespace

// The members that no message has, each written and then read.

static void encode_value(Encoder& out, const ProcessId& process) {
  out.write(std::tie(process.pid, process.start_time));
}
static Result<> decode_value(const json::value& value, const Field& /*field*/, ProcessId& process) {
  return decode_tuple(value, process.pid, process.start_time);
}

static void encode_value(Encoder& out, const Count& count) {
  out.write(std::tie(count.cpus, count.threads));
}
static Result<> decode_value(const json::value& value, const Field& /*field*/, Count& count) {
  return decode_tuple(value, count.cpus, count.threads);
}

static void encode_value(Encoder& out, const Resources& slot) {
  slot.gpus.empty() ? out.write(slot.cpus) : out.write(std::tie(slot.cpus, slot.gpus));
}
static Result<> decode_value(const json::value& value, const Field& field, Resources& slot) {
  return value.is_array() ? decode_tuple(value, slot.cpus, slot.gpus)
                          : decode_value(value, field, slot.cpus);
}

static void encode_value(Encoder& out, const Unbound& unbound) { out.write(unbound.to_string()); }
static Result<> decode_value(const json::value& value, const Field& /*field*/, Unbound& unbound) {
  BINDD_ASSIGN(const std::string sentence, plain_text(value));
  unbound = Unbound::parse(sentence);
  return Done{};
}

static Result<> decode_value(const json::value& value, const Field& /*field*/,
                             PartialRequest& request) {
  if (!value.is_object()) return invalid("an object is expected");
  for (const auto& entry : value.get_object()) {
    BINDD_ASSIGN(const std::string text, plain_text(entry.value()));
    BINDD_TRY(request.set(entry.key(), text));
  }
  return Done{};
}

namespace {

struct RecordWriter {
  Encoder& out;

  void operator()(std::string_view key, const auto& member) const {
    if (!is_left_out(member)) out(always(key), member);
  }
  void operator()(std::string_view key, const PartialRequest& request) const {
    (*this)(key, request.texts());
  }
};

struct RecordReader {
  const json::object& record;
  std::string_view bad_key;

  void operator()(std::string_view key, auto& member) {
    const json::value* value = record.if_contains(key);
    if (value && !decode_value(*value, Field{}, member)) bad_key = key;
  }

  Holding holding() {
    Holding holding;
    Spec spec;
    holding_fields(holding, spec, *this);
    if (holding.grant == kNoGrant || holding.grant > INT64_MAX / 2) bad_key = "grant";
    if (!check_job_id(holding.key.id)) bad_key = "job";
    if (!spec.request.checked()) bad_key = "request";
    if (spec.asked.implicit && !spec.asked.cpus && !spec.asked.counted) bad_key = "counted";
    holding.spec = std::make_shared<const Spec>(std::move(spec));
    return holding;
  }

  Result<> finish() const {
    if (bad_key.empty()) return Done{};
    return invalid(fmt::format("a stored binding has a bad {}", bad_key));
  }
};

}  // namespace

void encode_value(Encoder& out, const Binding& binding) {
  RecordWriter writer{out};
  const StoredState state = stored_state(binding);
  out.write_object([&] {
    holding_fields(binding, *binding.spec, writer);
    binding_fields(binding, state, writer);
  });
}

void encode_value(Encoder& out, const Reservation& reservation) {
  RecordWriter writer{out};
  out.write_object([&] {
    holding_fields(reservation, *reservation.spec, writer);
    out(always("reservation"),
        std::tie(reservation.period.from, reservation.period.until, reservation.users));
  });
}

void encode_value(Encoder& out, const Receipt& receipt) {
  out.write(std::tie(receipt.caller, receipt.call, receipt.grant));
}

Result<> read_holding(const json::value& record, Moment now, Change& change) {
  if (!record.is_object()) return invalid("a stored binding is not an object");
  RecordReader reader{record.get_object()};
  if (const json::value* terms = reader.record.if_contains("reservation")) {
    Reservation reservation{reader.holding()};
    if (!decode_tuple(*terms, reservation.period.from, reservation.period.until,
                      reservation.users)) {
      reader.bad_key = "reservation";
    }
    BINDD_TRY(reader.finish());
    change.reserve.push_back(std::move(reservation));
    return Done{};
  }
  Binding binding{reader.holding()};
  StoredState state;
  binding_fields(binding, state, reader);
  if (binding.grant <= state.drawn_from) reader.bad_key = "grant";
  BINDD_TRY(reader.finish());
  take_state(state, now, binding);
  change.put.push_back(std::move(binding));
  return Done{};
}

Result<> read_receipt(const json::value& record, Change& change) {
  Receipt& receipt = change.receipts.emplace_back();
  if (decode_tuple(record, receipt.caller, receipt.call, receipt.grant)) return Done{};
  return invalid("a stored receipt is malformed");
}

}  // namespace bindd
