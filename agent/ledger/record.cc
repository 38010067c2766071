#include "agent/ledger/record.h"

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
  visit("suspended_alone", state.suspended_alone);
  visit("ended", state.ended);
  visit("enforcement", binding.presence.enforcement);
  visit("cgroup", binding.presence.cgroup.directory);
  visit("in_place", binding.presence.cgroup.in_place);
  visit("original_cpus", binding.presence.cgroup.original_cpus);
  visit("processes", binding.presence.processes);
  visit("warning", binding.presence.warning);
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

template <std::integral Number>
json::value encode(Number number) {
  return number;
}
json::value encode(const std::string& text) { return json::string(text); }
json::value encode(const CpuSet& cpus) { return encode(cpus.to_string()); }
json::value encode(const Resources& slot) {
  if (slot.gpus.empty()) return encode(slot.cpus);
  return {encode(slot.cpus), json::array(slot.gpus.begin(), slot.gpus.end())};
}
json::value encode(const Unbound& unbound) { return encode(unbound.to_string()); }
json::value encode(Enforcement how) { return json::string(to_string(how)); }
json::value encode(const ProcessId& process) { return {process.pid, process.start_time}; }
json::value encode(const Count& count) { return {count.cpus, count.threads}; }
json::value encode(const PartialRequest& request) {
  json::object object;
  for (const auto& [name, value] : request.texts()) object[name] = value;
  return object;
}
template <typename T>
json::value encode(const std::vector<T>& elements) {
  json::array array;
  for (const T& element : elements) array.push_back(encode(element));
  return array;
}
template <typename T>
json::value encode(const std::optional<T>& maybe) {
  return encode(*maybe);
}

// Each of these says whether the value had the right form.
template <typename... Fields>
bool decode_tuple(const json::value& value, Fields&... fields);

template <std::integral Number>
bool decode(const json::value& value, Number& number) {
  boost::system::error_code code;
  number = value.to_number<Number>(code);
  return !code;
}
bool decode(const json::value& value, bool& flag) {
  flag = value.is_bool() && value.get_bool();
  return value.is_bool();
}
bool decode(const json::value& value, std::string& text) {
  if (value.is_string()) text = value.get_string();
  return value.is_string();
}
bool decode(const json::value& value, CpuSet& cpus) {
  if (!value.is_string()) return false;
  const Result<CpuSet> parsed = CpuSet::parse(value.get_string());
  if (parsed) cpus = *parsed;
  return static_cast<bool>(parsed);
}
bool decode(const json::value& value, Enforcement& how) {
  how = value == encode(Enforcement::kCgroup) ? Enforcement::kCgroup : Enforcement::kAffinity;
  return value == encode(how);
}
bool decode(const json::value& value, ProcessId& process) {
  return decode_tuple(value, process.pid, process.start_time);
}
bool decode(const json::value& value, Count& count) {
  return decode_tuple(value, count.cpus, count.threads);
}
bool decode(const json::value& value, Resources& slot) {
  return decode(value, slot.cpus) || decode_tuple(value, slot.cpus, slot.gpus);
}

bool decode(const json::value& value, Unbound& unbound) {
  if (value.is_string()) unbound = Unbound::parse(value.get_string());
  return value.is_string();
}

bool decode(const json::value& value, PartialRequest& request) {
  if (!value.is_object()) return false;
  for (const auto& field : value.get_object()) {
    if (!field.value().is_string() || !request.set(field.key(), field.value().get_string())) {
      return false;
    }
  }
  return true;
}
template <typename T>
bool decode(const json::value& value, std::vector<T>& elements) {
  if (!value.is_array()) return false;
  for (const json::value& element : value.get_array()) {
    if (!decode(element, elements.emplace_back())) return false;
  }
  return true;
}
template <typename T>
bool decode(const json::value& value, std::optional<T>& maybe) {
  return decode(value, maybe.emplace());
}

template <typename... Fields>
bool decode_tuple(const json::value& value, Fields&... fields) {
  if (!value.is_array() || value.get_array().size() != sizeof...(fields)) return false;
  const json::value* element = value.get_array().begin();
  return (decode(*element++, fields) && ...);
}

struct RecordWriter {
  json::object record = json::object(16);

  template <typename T>
  void operator()(std::string_view key, const T& field) {
    if (field != T{}) record.emplace(key, encode(field));
  }
};

struct RecordReader {
  const json::object& record;
  std::string_view bad_key;

  void operator()(std::string_view key, auto& field) {
    const json::value* value = record.if_contains(key);
    if (value && !decode(*value, field)) bad_key = key;
  }

  template <typename Kind>
  Result<> finish(Kind holding, std::vector<Kind>& list) {
    Spec spec;
    holding_fields(holding, spec, *this);
    if (holding.grant == kNoGrant || holding.grant > INT64_MAX / 2) bad_key = "grant";
    if (!check_job_id(holding.key.id)) bad_key = "job";
    if (!spec.request.checked()) bad_key = "request";
    if (spec.asked.implicit && !spec.asked.cpus && !spec.asked.counted) bad_key = "counted";
    if (!bad_key.empty()) return invalid(fmt::format("a stored binding has a bad {}", bad_key));
    holding.spec = std::make_shared<const Spec>(std::move(spec));
    list.push_back(std::move(holding));
    return Done{};
  }
};

}  // namespace

json::object to_record(const Binding& binding) {
  RecordWriter writer;
  const StoredState state = stored_state(binding);
  holding_fields(binding, *binding.spec, writer);
  binding_fields(binding, state, writer);
  return std::move(writer.record);
}

json::object to_record(const Reservation& reservation) {
  RecordWriter writer;
  holding_fields(reservation, *reservation.spec, writer);
  writer.record["reservation"] = {reservation.period.from, reservation.period.until,
                                  encode(reservation.users)};
  return std::move(writer.record);
}

json::value to_record(const Receipt& receipt) {
  return {receipt.caller, receipt.call, receipt.grant};
}

Result<> read_holding(const json::value& record, Moment now, Change& change) {
  if (!record.is_object()) return invalid("a stored binding is not an object");
  RecordReader reader{record.get_object()};
  if (const json::value* terms = reader.record.if_contains("reservation")) {
    Reservation reservation;
    if (!decode_tuple(*terms, reservation.period.from, reservation.period.until,
                      reservation.users)) {
      reader.bad_key = "reservation";
    }
    return reader.finish(std::move(reservation), change.reserve);
  }
  Binding binding;
  StoredState state;
  reader("grant", binding.grant);
  reader("since", binding.since.wall);
  binding_fields(binding, state, reader);
  if (binding.grant <= state.drawn_from) reader.bad_key = "grant";
  take_state(state, now, binding);
  return reader.finish(std::move(binding), change.put);
}

Result<> read_receipt(const json::value& record, Change& change) {
  Receipt& receipt = change.receipts.emplace_back();
  if (decode_tuple(record, receipt.caller, receipt.call, receipt.grant)) return Done{};
  return invalid("a stored receipt is malformed");
}

}  // namespace bindd
