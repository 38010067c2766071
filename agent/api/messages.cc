#include "agent/api/messages.h"

namespace bindd {
namespace {

Result<> check_source(std::string_view source) {
  return source.empty() ? Done{} : check_job_id(source).context("-source");
}

Result<> check_waiting(const auto& call) {
  if (call.wait) return Done{};
  if (call.priority != 0) return invalid("-priority orders your waiters, so it needs -wait");
  if (!call.timeout) return Done{};
  // -timeout is easily taken for -deadline.
  return invalid(
      "-timeout needs -wait, as it limits the time in the queue; -deadline limits the wait for the "
      "agent");
}

Result<> check_cgroup(std::string_view path) {
  if (path.size() >= PATH_MAX) return invalid("-cgroup: the path is too long");
  return Done{};
}

}  // namespace

Result<> JobName::check() const { return check_source(source.value_or("")); }

Result<> AcquireCall::check() const {
  BINDD_TRY(check_source(source));
  if (cpus && cpus->empty()) return invalid("-cpus: at least one CPU is needed");
  if (overlap && !cpus) return invalid("-overlap needs -cpus");
  if (implicit && !cpus && !counted) return invalid("-implicit needs -counted");
  if (job.empty() && !run) return invalid("-job: the job's id is required");
  if (slot && !run) return invalid("-slot needs run");
  if (join && (!run || job.empty())) return invalid("-join needs run and -job");
  if (rank && !slot) return invalid("-rank needs -slot");
  if (brief && !rank) return invalid("-brief needs -rank");
  BINDD_TRY(check_waiting(*this));
  if (ttl == 0) return invalid("-ttl: more than 0 seconds are needed");
  BINDD_TRY(request.checked());
  return check_cgroup(cgroup);
}

Result<> AttachCall::check() const {
  BINDD_TRY(job.check());
  if (in_place && mask_only) return invalid("-mask_only contradicts -in_place");
  if (!cgroup.empty() && !in_place) return invalid("-cgroup needs -in_place");
  return check_cgroup(cgroup);
}

Result<> ResizeCall::check() const {
  if (request.empty())
    return invalid("the new size is missing; give a flag such as -cores or -bamount");
  if (request->amount == 0) return invalid("a job cannot shrink to nothing; release it instead");
  BINDD_TRY(check_waiting(*this));
  return job.check();
}

Result<> UsageCall::check() const {
  if (grants.size() <= kMostGrants) return Done{};
  return invalid(fmt::format("-grants: one call may name at most {} grants", kMostGrants));
}

Result<> ReserveCall::check() const {
  if (request.has(RequestKey::kParent))
    return invalid("-parent: a reservation cannot have a parent");
  if (request.has(RequestKey::kWalltime))
    return invalid("-walltime: a reservation has no walltime; -until sets its end");
  if (request->shield) return invalid("-bshield: give this to the reservation's jobs instead");
  return check_source(source);
}

Result<> PlaceCall::check() const { return check_source(source); }

}  // namespace bindd
