// From a method's JSON parameters to its call.
#pragma once

#include "agent/api/object_reader.h"
#include "agent/config/config.h"
#include "agent/enforce/controller.h"
#include "agent/enforce/process_tracker.h"
#include "agent/service/calls.h"

namespace bindd {

// `job`, `source` and `creator`.
JobName read_job_name(ObjectReader& in);
std::optional<int> read_slot(ObjectReader& in);

Result<AcquireOrder> read_acquire(const json::object& parameters, const Caller& caller,
                                  const Config& config, ProcessTracker& tracker);
Result<PlaceOrder> read_place(const json::object& parameters, const Caller& caller);
Result<ReserveOrder> read_reserve(const json::object& parameters, const Caller& caller, Now now);
Result<AttachOrder> read_attach(const json::object& parameters);

}  // namespace bindd
