#include "agent/ledger/version_1.h"

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>

namespace bindd {
namespace {

// How the sentence in "unbound" begins, for each cause. The refusal follows it.
constexpr auto kUnboundOfVersion1 = std::to_array<std::pair<std::string_view, const char*>>({
    {"disabled", "disabled"},
    {"observing; it would be refused: ", "would_be_refused"},
    {"observing", "observing"},
    {"it asked for no binding", "not_asked"},
    {"its parent is unbound", "parent_unbound"},
    {"its implicit binding was refused: ", "implicit_refused"},
    {"its implicit binding does not fit: ", "implicit_does_not_fit"},
});

void convert_unbound(json::object& record) {
  const json::value* stored = record.if_contains("unbound");
  if (!stored || !stored->is_string()) return;
  const std::string sentence(stored->get_string().data(), stored->get_string().size());
  for (const auto& [start, cause] : kUnboundOfVersion1) {
    if (!sentence.starts_with(start)) continue;
    record["unbound"] = cause;
    record["refusal"] = sentence.substr(start.size());
    return;
  }
}

// A time was a number by the wall clock. The first release had no "_boot" key beside it.
void convert_time(json::object& record, const std::string& key, Moment now) {
  const json::value* stored = record.if_contains(key);
  if (!stored || !stored->is_int64()) return;
  const Milliseconds wall = std::clamp<Milliseconds>(stored->get_int64(), 0, INT64_MAX / 2);
  json::array moment = {wall, now.since_boot + (wall - now.wall)};
  if (const json::value* since_boot = record.if_contains(key + "_boot")) moment[1] = *since_boot;
  record[key] = std::move(moment);
}

void convert_state(json::object& record, Moment now) {
  const json::value* suspended_at = record.if_contains("suspended_at");
  if (record.contains("ended")) {
    record["state"] = "lingering";
  } else if (suspended_at && suspended_at->is_int64()) {
    // The first release neither counted its suspensions nor said whose call had made one. A child
    // that counts as suspended alone still resumes with its parent wherever there is room.
    const Milliseconds wall = std::clamp<Milliseconds>(suspended_at->get_int64(), 0, now.wall);
    const bool is_alone =
        record.contains("suspended_alone") || !record.contains("suspended_at_boot");
    record["state"] = is_alone ? "suspended" : "suspended_with_parent";
    record.emplace("suspension", wall - now.wall);
  }
}

// A slot was its CPU list, or a pair of that list and its GPUs.
void convert_slots(json::object& record) {
  json::value* slots = record.if_contains("slots");
  if (!slots || !slots->is_array()) return;
  for (json::value& slot : slots->get_array()) {
    const json::array* pair = slot.if_array();
    json::object resources;
    resources["cpus"] = pair && pair->size() == 2 ? pair->front() : slot;
    if (pair && pair->size() == 2) resources["gpus"] = pair->back();
    slot = std::move(resources);
  }
}

}  // namespace

json::object from_version_1(json::object record, Moment now) {
  convert_unbound(record);
  convert_state(record, now);
  for (const char* key : {"since", "walltime_ends", "suspended_at"}) convert_time(record, key, now);
  convert_slots(record);
  if (const json::value* gpus = record.if_contains("given_gpus")) {
    json::object given;
    given["gpus"] = *gpus;
    record["given"] = std::move(given);
  }
  return record;
}

}  // namespace bindd
