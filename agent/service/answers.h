// The agent's state in the JSON forms of its interface.
#pragma once

#include <optional>

#include "agent/api/json.h"
#include "agent/service/keeper.h"

namespace bindd {

json::object describe_topology(const Topology& topology);

class Answers {
 public:
  Answers(const Site& site, const Keeper& keeper, Now now)
      : site_(site), keeper_(keeper), ledger_(keeper.ledger()), now_(now) {}

  // What Place says of a draft.
  json::object placement(const Binding& binding) const;
  json::object grant(const Binding& binding) const;
  // With the devices nearest to `cpus`, and its cores.
  json::object detailed_grant(const Binding& binding, const CpuSet& cpus) const;
  // What is free.
  json::object map() const;
  // The map, the jobs and the reservations.
  json::object status() const;

  // The jobs that still hold CPUs of a reservation that has begun.
  std::vector<const Binding*> overrunning(const Binding& reservation) const;

 private:
  bool is_active(const Binding& reservation) const;
  std::string_view state_of(const Binding& binding) const;
  std::vector<std::string> warnings_for(const Binding& binding) const;
  std::vector<std::string> overlapping(const Binding& binding) const;
  void add_times(json::object& answer, const Binding& binding) const;

  const Site& site_;
  const Keeper& keeper_;
  const Ledger& ledger_;
  Now now_;
};

}  // namespace bindd
