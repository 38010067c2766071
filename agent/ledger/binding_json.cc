#include "agent/ledger/binding_json.h"

#include "agent/base/text.h"

namespace bindd {
namespace {

// Each stored field, once, for writing and for reading. Renaming one is a change of format.
template <typename Self, typename Visit>
void for_each_field(Self& binding, Visit visit) {
  visit("grant", binding.grant);
  visit("parent", binding.parent);
  visit("job", binding.key.id);
  visit("source", binding.key.source);
  visit("creator", binding.key.creator);
  visit("owner", binding.owner);
  visit("attempt", binding.attempt);
  visit("asked", binding.ask.request);
  visit("chosen", binding.ask.cpus);
  visit("overlap", binding.ask.overlap);
  visit("implicit", binding.ask.implicit);
  visit("counted", binding.ask.counted);
  visit("request", binding.request);
  visit("changed", binding.changed);
  visit("cpus", binding.cpus);
  visit("slots", binding.slots);
  visit("relaxed", binding.relaxed);
  visit("unbound", binding.unbound);
  visit("run", binding.ends_when_empty);
  visit("anchor_process", binding.anchor.process);
  visit("anchor_cgroup", binding.anchor.cgroup);
  visit("ttl", binding.ttl);
  visit("expires", binding.expires);
  visit("since", binding.since);
  visit("walltime_ends", binding.walltime_ends);
  visit("suspended_at", binding.suspended_at);
  visit("ended", binding.ended);
  visit("reservation", binding.reservation);
  visit("enforcement", binding.enforcement);
  visit("cgroup", binding.foothold.cgroup);
  visit("in_place", binding.foothold.in_place);
  visit("original_cpus", binding.foothold.original_cpus);
  visit("processes", binding.foothold.processes);
  visit("warning", binding.warning);
}

template <std::integral Number>
json::value encode(Number number) {
  return number;
}
json::value encode(const std::string& text) { return json::string(text); }
json::value encode(const CpuSet& cpus) { return encode(cpus.to_string()); }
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
json::value encode(const Reservation& reservation) {
  return {reservation.from, reservation.until, encode(reservation.users)};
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
bool decode(const json::value& value, Reservation& reservation) {
  return decode_tuple(value, reservation.from, reservation.until, reservation.users);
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

}  // namespace

json::object to_record(const Binding& binding) {
  json::object record(16);
  for_each_field(binding, [&]<typename T>(std::string_view key, const T& field) {
    if (field != T{}) record.emplace(key, encode(field));
  });
  return record;
}

Result<Binding> from_record(const json::object& record) {
  Binding binding;
  std::string_view bad_key;
  for_each_field(binding, [&](std::string_view key, auto& field) {
    const json::value* value = record.if_contains(key);
    if (value && !decode(*value, field)) bad_key = key;
  });
  if (binding.grant <= binding.parent || binding.grant > INT64_MAX / 2) bad_key = "grant";
  if (!check_job_id(binding.key.id)) bad_key = "job";
  if (!binding.request.checked()) bad_key = "request";
  if (!bad_key.empty()) return invalid(fmt::format("a stored binding has a bad {}", bad_key));
  return binding;
}

}  // namespace bindd
