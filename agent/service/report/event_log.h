// A line in the log for each event that an admin would look for.
#pragma once

#include <functional>
#include <string>

#include "agent/service/events.h"

namespace bindd {

enum class Severity { kInfo, kWarning };
using Log = std::function<void(Severity, const std::string&)>;

class EventLog final : public Subscriber {
 public:
  EventLog(const Ledger& ledger, const Log& log) : ledger_(ledger), log_(log) {}

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& event, const Reservation& reservation) override;
  void on_refusal(const JobKey& job, uid_t owner, const Refusal& refusal) override;

 private:
  void log_ending(const Event& event, const Holding& holding) const;

  const Ledger& ledger_;
  const Log& log_;
};

}  // namespace bindd
