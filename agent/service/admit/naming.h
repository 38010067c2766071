// Finds a holding by a job's name, and names holdings in messages.
#pragma once

#include <string>

#include "agent/api/messages.h"
#include "agent/ledger/ledger.h"
#include "agent/service/call.h"

namespace bindd {

enum class Include { kLive, kLingering };

// Prefers the caller's own holding of that name, then a holding that is open to the caller, then
// any other. So no user can shadow another user's job. No match is kNotFound, and a tie is
// kInvalid.
Result<GrantNumber> find_job(const Ledger& ledger, const Caller& caller, const JobName& name,
                             Include include = Include::kLive);

// Whether this user may join the holding, attach to it and make children of it.
bool is_open_to(const Ledger& ledger, GrantNumber grant, uid_t user);

// "job 812" or "reservation maint", safe to print.
std::string name_of(const Binding& binding);
std::string name_of(const Reservation& reservation);
std::string name_of(const Ledger& ledger, GrantNumber grant);

// Gives job="812" source="slurm" uid=1000 cpus=0-3. Quoting keeps an id from posing as a field.
std::string log_fields(const JobKey& key, uid_t owner, const CpuSet& cpus);
std::string log_fields(const Holding& holding);

}  // namespace bindd
