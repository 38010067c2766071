// Hosts, requests and answers in their text forms, to keep tables of cases short.
#pragma once

#include <stdexcept>
#include <string>

#include "agent/base/text.h"
#include "agent/placement/place.h"

namespace bindd {

template <typename T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

inline CpuSet cpus(std::string_view list) { return must(CpuSet::parse(list)); }

inline Request request_of(std::string_view word) {
  PartialRequest text;
  must(text.set("binding", word));
  return must(text.checked());
}

inline Occupancy occupancy_of(const Host& host, const SiteRules& rules = {}) {
  Occupancy occupancy(host.topology, rules);
  occupancy.hold(host.held);
  return occupancy;
}

inline Occupancy occupancy_of(std::string_view host, const SiteRules& rules = {}) {
  return occupancy_of(must(parse_topology_string(host)), rules);
}

inline std::string repeat(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

// "busy", "never", or the slots and what was relaxed: "0-1;4-5 -bwithin".
inline std::string summary(const Decision& decision) {
  if (!decision.granted()) return decision.outcome == Decision::Outcome::kBusy ? "busy" : "never";
  std::string text;
  for (const CpuSet& slot : decision.slots)
    text += fmt::format("{}{}", text.empty() ? "" : ";", slot);
  for (const std::string& part : decision.relaxed) text += fmt::format(" -{}", part);
  return text;
}

inline std::string answer(const Occupancy& occupancy, std::string_view word,
                          const Scope& scope = {}) {
  return summary(place(occupancy, request_of(word), scope));
}

}  // namespace bindd
