// From a job's name to its binding, and back to words.
#pragma once

#include <string>

#include "agent/ledger/ledger.h"
#include "agent/service/calls.h"

namespace bindd {

enum class Include { kLive, kLingering };

// The caller's own job of that name, else the only other one. None is kNotFound, and several are
// kInvalid. A live binding hides a lingering one.
Result<const Binding*> find_job(const Ledger& ledger, const Caller& caller, const JobName& name,
                                Include include = Include::kLive);

// Whether this user may join the binding, attach to it and make children of it.
bool is_open_to(const Binding& binding, uid_t user);
Result<> check_may_use(const Binding& binding, const Caller& caller);
// Only its creator may release, suspend or resume it.
Result<> check_may_manage(const Binding& binding, const Caller& caller);

// "job 812" or "reservation maint", safe to print.
std::string name_of(const Binding& binding);
// job="812" source="slurm" uid=1000 cpus=0-3, where an id cannot pose as another field.
std::string log_fields(const JobKey& key, uid_t owner, const CpuSet& cpus);
std::string log_fields(const Binding& binding);

}  // namespace bindd
