#include "agent/cli/agent.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/verbs/verbs.h"

DEFINE_string(uid, "", "the owner, who may join the binding and make children of it");
DEFINE_int64(attempt, 0, "a higher attempt replaces the job's earlier binding");
DEFINE_string(cpus, "", "record CPUs that a scheduler chose");
DEFINE_bool(overlap, false, "they may be shared with others that it chose");
DEFINE_string(ttl, "", "end the binding after this long");
DEFINE_int32(counted, 0, "how many CPUs the scheduler counted; more are refused");
DEFINE_string(counted_unit, "", "what it counts: core or thread");
DEFINE_bool(implicit, false, "the job asked for nothing: bind as the site says");
DEFINE_string(reservation, "", "the scheduler's reservation that the job runs in");

namespace bindd::cli {
namespace {

Result<int> acquire(const Invocation& invocation) {
  BINDD_ASSIGN(json::object parameters,
               acquire_parameters(invocation.request,
                                  {"attempt", "cpus", "overlap", "pid", "cgroup", "counted",
                                   "counted_unit", "implicit", "reservation"}));
  BINDD_TRY(copy_user_flag("uid", parameters));
  BINDD_TRY(copy_duration_flags({"ttl"}, parameters));
  BINDD_ASSIGN(const json::object grant, call_agent("Acquire", std::move(parameters)));
  return print_grant(grant);
}

}  // namespace

Verb acquire_verb() {
  return {
      .name = "acquire",
      .summary = "hold CPUs for a job",
      .usage = "-job ID [REQUEST] [flags]",
      .description =
          "Holds CPUs until they are released, even while the job has no process. The same\n"
          "call again gives the same grant.",
      .flags = {{.name = "job", .value_name = "ID", .required = true},
                {"source", "NAME"},
                {"uid", "USER"},
                {"attempt", "N"},
                {"wait"},
                {"timeout", "SECONDS"},
                {"ttl", "SECONDS"},
                {"pid", "PID", "end the binding when this process is gone"},
                {"cgroup", "PATH", "end the binding when this cgroup is gone"},
                {"cpus", "LIST"},
                {"overlap"},
                {"counted", "N"},
                {"counted_unit", "UNIT"},
                {"implicit"},
                {"gpus", "DEVICES"},
                {"reservation", "NAME"}},
      .takes_request = true,
      .example = "bindctl acquire -job 42 -bamount 2 -slots 4 -ttl 8h",
      .main = acquire,
  };
}

}  // namespace bindd::cli
