#include "agent/ledger/record.h"

#include "agent/api/decode.h"
#include "agent/base/text.h"
#include "agent/ledger/version_1.h"

namespace bindd {
namespace {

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
  visit.resources(holding.allocation);
  visit("slots", holding.allocation.slots);
  visit("given", spec.given);
  visit("relaxed", holding.allocation.relaxed);
  visit("since", holding.since);
}

void binding_fields(auto& binding, auto& drawn_from, auto& visit) {
  visit("parent", drawn_from);
  visit("attempt", binding.attempt);
  visit("unbound", binding.unbound.cause);
  visit("refusal", binding.unbound.refusal);
  visit("run", binding.lifetime.ends_when_empty);
  visit("awaited", binding.lifetime.awaited);
  visit("anchor_process", binding.lifetime.anchor.process);
  visit("anchor_cgroup", binding.lifetime.anchor.cgroup);
  visit("ttl", binding.lifetime.ttl);
  visit("expires", binding.lifetime.expires);
  visit("walltime_ends", binding.walltime_ends);
  visit("state", binding.state);
  visit("suspended_at", binding.suspended_at);
  visit("suspension", binding.suspension);
  visit("enforcement", binding.presence.enforcement);
  visit("cgroup", binding.presence.cgroup.directory);
  visit("in_place", binding.presence.cgroup.in_place);
  visit("original_cpus", binding.presence.cgroup.original_cpus);
  visit("service", binding.presence.cgroup.service);
  visit("processes", binding.presence.processes);
  visit("moving_from", binding.presence.moving_from);
  visit("moving_from_slots", binding.presence.moving_from_slots);
  visit("warning", binding.presence.warning);
  visit("denies_gpus", binding.presence.denies_gpus);
  visit("origin_process", binding.origin.process);
  visit("origin_mask", binding.origin.mask);
  visit("origin_cgroup", binding.origin.cgroup);
  visit("origin_grant", binding.origin.grant);
  visit("resized", binding.is_resized);
  visit("queued", binding.queued);
  visit("held_time_offset", binding.held_time_offset);
}

void write_resources(const Resources& some, Encoder& out) {
  for (const Resource* resource : held_resources()) resource->write(some, out);
}

Result<> read_resources(const json::object& object, Resources& some) {
  ObjectReader in(object, "");
  for (const Resource* resource : held_resources()) resource->read(in, some);
  return in.first_failure();
}

template <typename... Members>
Result<> decode_tuple(const json::value& value, Members&... members) {
  if (!value.is_array() || value.get_array().size() != sizeof...(members))
    return invalid(fmt::format("an array of length {} is expected", sizeof...(members)));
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

static void encode_value(Encoder& out, const Moment& moment) {
  out.write(std::tie(moment.wall, moment.since_boot));
}
static Result<> decode_value(const json::value& value, const Field& /*field*/, Moment& moment) {
  return decode_tuple(value, moment.wall, moment.since_boot);
}

static void encode_value(Encoder& out, const Resources& some) {
  out.write_object([&] { write_resources(some, out); });
}
static Result<> decode_value(const json::value& value, const Field& /*field*/, Resources& some) {
  if (!value.is_object()) return invalid("an object is expected");
  return read_resources(value.get_object(), some);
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
  void operator()(std::string_view key, const Moment& moment) const {
    if (moment.wall != 0 || moment.since_boot != 0) out(always(key), std::optional(moment));
  }
  void resources(const Resources& some) const { write_resources(some, out); }

  void holding(const Holding& holding) const {
    (*this)("version", kStoredVersion);
    holding_fields(holding, *holding.spec, *this);
  }
};

struct RecordReader {
  const json::object& record;
  std::string_view bad_key;

  void operator()(std::string_view key, auto& member) {
    const json::value* value = record.if_contains(key);
    if (value && !decode_value(*value, Field{}, member)) bad_key = key;
  }
  void resources(Resources& some) {
    if (!read_resources(record, some)) bad_key = "resource";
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
  const GrantNumber drawn_from = binding.drawn_from();
  out.write_object([&] {
    writer.holding(binding);
    binding_fields(binding, drawn_from, writer);
  });
}

void encode_value(Encoder& out, const Reservation& reservation) {
  RecordWriter writer{out};
  out.write_object([&] {
    writer.holding(reservation);
    out(always("reservation"),
        std::tie(reservation.period.from, reservation.period.until, reservation.users));
  });
}

void encode_value(Encoder& out, const Receipt& receipt) {
  out.write(std::tie(receipt.caller, receipt.call, receipt.grant));
}

void encode_value(Encoder& out, const Turnover& turnover) {
  const auto& [grant, came, left, arrived, awaited] = turnover;
  out.write(std::tie(grant, came, left, arrived, awaited));
}

Result<> read_holding(const json::value& record, Moment now, Transaction& change) {
  if (!record.is_object()) return invalid("a stored binding is not an object");
  const json::value* version = record.get_object().if_contains("version");
  if (version && *version != kStoredVersion) return invalid("a stored binding has a bad version");
  const json::object converted =
      version ? json::object() : from_version_1(record.get_object(), now);
  RecordReader reader{version ? record.get_object() : converted};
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
  binding_fields(binding, binding.parent, reader);
  if (binding.grant <= binding.parent) reader.bad_key = "grant";
  BINDD_TRY(reader.finish());
  change.put.push_back(std::move(binding));
  return Done{};
}

Result<> read_turnover(const json::value& record, Transaction& change) {
  auto& [grant, came, left, arrived, awaited] = change.turnovers.emplace_back();
  if (decode_tuple(record, grant, came, left, arrived, awaited)) return Done{};
  return invalid("a stored turnover is malformed");
}

Result<> read_receipt(const json::value& record, Transaction& change) {
  Receipt& receipt = change.receipts.emplace_back();
  if (decode_tuple(record, receipt.caller, receipt.call, receipt.grant)) return Done{};
  return invalid("a stored receipt is malformed");
}

}  // namespace bindd
