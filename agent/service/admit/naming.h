// From a job's name to its holding, and back to words.
#pragma once

#include <string>

#include "agent/api/messages.h"
#include "agent/ledger/ledger.h"
#include "agent/service/call.h"

namespace bindd {

enum class Include { kLive, kLingering };

// The caller's own binding or reservation of that name, else one that is open to the caller, else
// the only other one. So no user can shadow another's. None is kNotFound, and several are kInvalid.
Result<GrantNumber> find_job(const Ledger& ledger, const Caller& caller, const JobName& name,
                             Include include = Include::kLive);

// Whether this user may join the holding, attach to it and make children of it.
bool is_open_to(const Ledger& ledger, GrantNumber grant, uid_t user);

// "job 812" or "reservation maint", safe to print.
std::string name_of(const Binding& binding);
std::string name_of(const Reservation& reservation);
std::string name_of(const Ledger& ledger, GrantNumber grant);

// job="812" source="slurm" uid=1000 cpus=0-3, where an id cannot pose as another field.
std::string log_fields(const JobKey& key, uid_t owner, const CpuSet& cpus);
std::string log_fields(const Holding& holding);

}  // namespace bindd
