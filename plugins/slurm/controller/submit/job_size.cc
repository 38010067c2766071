// From a job's options to what sizing needs to know, and from its answer back to the options.
#include <algorithm>
#include <climits>
#include <optional>

#include "agent/base/arithmetic.h"
#include "agent/client/adapter.h"
#include "agent/placement/explain/explain.h"
#include "agent/placement/sizing.h"
#include "plugins/slurm/controller/submit/submit.h"

extern "C" void slurm_option_update_tres_per_task(int count, char* name, char** list);

namespace bindd::slurm {
namespace {

// Slurm settles only later how many of the tasks each node gets, so these are bounds.
JobDemand demand_of(const job_desc_msg_t& job) {
  JobDemand demand{.own_cpus = given(job.cpus_per_task).value_or(1),
                   .fewest_hosts = given(job.min_nodes).value_or(1),
                   .most_hosts = given(job.max_nodes).value_or(INT_MAX),
                   .chooses_hosts = true};
  const std::optional<int> each = given(job.ntasks_per_node);
  const std::optional<int> tasks = given(job.num_tasks);
  if (!tasks) {
    demand.parts_on_fullest_host = demand.parts_on_emptiest_host = each.value_or(1);
    demand.most_tasks_on_a_host = each.value_or(1);
    demand.parts = std::min<int64_t>(int64_t{each.value_or(1)} * demand.fewest_hosts, INT_MAX);
    return demand;
  }
  const int64_t nodes = std::min(demand.most_hosts, *tasks);
  const int most = std::clamp(*tasks - demand.fewest_hosts + 1, 1, each.value_or(*tasks));
  demand.parts = *tasks;
  demand.most_tasks_on_a_host = most;
  demand.parts_on_fullest_host = std::min<int64_t>(divide_up(*tasks, nodes), most);
  demand.parts_on_emptiest_host = std::max<int64_t>(1, *tasks - most * (nodes - 1));
  return demand;
}

// The groups of nodes that could grant the request when they are idle. It is an error if they are
// too few for the job, even with all the nodes that bindd knows nothing about.
Result<std::vector<HostGroup>> able_groups(const UsableNodes& usable, const Request& request,
                                           const job_desc_msg_t& job, const JobDemand& demand) {
  std::vector<HostGroup> groups;
  UsableNodes::Count all = usable.others;
  UsableNodes::Count able = usable.others;
  std::string reason;
  for (const auto& [kind, count] : usable.kinds) {
    all = {all.nodes + count.nodes, all.listed + count.listed};
    const Decision decision = place(kind->idle(), request);
    // Specialised cores are held for good, so they make a request busy and not impossible.
    if (decision.outcome == Decision::Outcome::kNever ||
        (!decision.granted() && !kind->summary().meets(need_of(request)))) {
      if (reason.empty() || count.listed > 0) {
        const Holder slurm{"Slurm's specialised cores", kind->idle().held()};
        reason = refusal_reason(kind->idle(), request, {}, decision, {&slurm, 1});
      }
      continue;
    }
    able = {able.nodes + count.nodes, able.listed + count.listed};
    const int threads = kind->geometry().cpus / kind->geometry().cores;
    groups.push_back(
        {&kind->summary(), count.nodes, count.listed,
         std::max(1, std::min(threads, given(job.threads_per_core).value_or(threads)))});
  }
  if (able.nodes == 0)
    return invalid("no node that the job may get could grant the request: " + reason);
  if (able.listed < std::min(all.listed, demand.most_hosts)) {
    return invalid("a node of --nodelist could never grant the request: " + reason);
  }
  if (able.nodes < std::min(all.nodes, demand.fewest_hosts)) {
    return invalid(fmt::format(
        "the job needs {} nodes, and only {} could grant the request; on another node, {}",
        demand.fewest_hosts, able.nodes, reason));
  }
  return groups;
}

int64_t default_cpus_per_gpu(const part_record_t& partition) {
  const auto is_it = [](void* entry, void* /*key*/) -> int {
    return static_cast<job_defaults_t*>(entry)->type == JOB_DEF_CPU_PER_GPU;
  };
  for (list_t* defaults : {partition.job_defaults_list, slurm_conf.job_defaults_list}) {
    const void* found =
        defaults == nullptr ? nullptr : list_find_first_ro(defaults, is_it, nullptr);
    if (found)
      return std::min<uint64_t>(static_cast<const job_defaults_t*>(found)->value, NO_VAL16);
  }
  return 0;
}

// The CPUs that come with a job's GPUs, by --cpus-per-gpu or by DefCpuPerGPU.
struct CpusOfGpus {
  CpusOfGpus(const job_desc_msg_t& job, const UsableNodes& usable, const JobDemand& demand) {
    const auto gpus_in = [](const char* list) {
      return std::min<int64_t>(count_gres(read_gres(text_of(list)), "gpu"), NO_VAL16);
    };
    const int64_t typed = gpus_in(job.cpus_per_tres);
    is_typed = typed > 0;
    int64_t least = NO_VAL16;
    int64_t most = 0;
    for (const part_record_t* partition : usable.partitions) {
      const int64_t cpus =
          is_typed || given(job.cpus_per_task) ? typed : default_cpus_per_gpu(*partition);
      least = std::min(least, cpus);
      most = std::max(most, cpus);
    }
    const int64_t on_a_node = std::max(gpus_in(job.tres_per_node), gpus_in(job.tres_per_socket));
    const int64_t in_all = gpus_in(job.tres_per_job);
    mean_per_task = divide_up(most * on_a_node * demand.fewest_hosts, demand.parts);
    least_per_task =
        std::max({least * gpus_in(job.tres_per_task),
                  least * on_a_node / demand.most_tasks_on_a_host, least * in_all / demand.parts});
  }

  bool is_typed = false;
  // These two differ where the job's nodes may get different numbers of tasks.
  int64_t least_per_task = 0;
  int64_t mean_per_task = 0;
};

Result<> raise_cpus_per_task(job_desc_msg_t& job, int cpus, const CpusOfGpus& of_gpus) {
  if (cpus <= of_gpus.least_per_task) return Done{};
  // srun would ask for its step with the number that was typed, whatever the job has.
  if (of_gpus.is_typed) {
    return invalid(
        fmt::format("the request needs {} CPUs for each task; raise or omit --cpus-per-gpu", cpus));
  }
  if (job.script == nullptr && (job.bitflags & JOB_CPUS_SET) != 0) {
    return invalid(
        fmt::format("the request needs {0} CPUs for each task; omit -c, or give -c{0}", cpus));
  }
  // Slurm drops DefCpuPerGPU for a job that has a number of CPUs for each task.
  cpus = std::clamp<int64_t>(of_gpus.mean_per_task, cpus, NO_VAL16 - 1);
  if (const std::optional<int> all = given(job.min_cpus)) {
    const int64_t tasks = divide_up(*all, given(job.cpus_per_task).value_or(1));
    job.min_cpus = std::min<int64_t>(tasks * cpus, INT_MAX);
    job.max_cpus = std::max(job.max_cpus, job.min_cpus);
  }
  job.cpus_per_task = cpus;
  if ((job.bitflags & JOB_CPUS_SET) != 0) {
    slurm_option_update_tres_per_task(cpus, std::string("cpu").data(), &job.tres_per_task);
  }
  return Done{};
}

}  // namespace

Result<> size_for_request(const Cluster& cluster, const std::string& word, job_desc_msg_t& job) {
  JobDemand demand = demand_of(job);
  const Result<PartialRequest> asked = read_users_request(word);
  const Result<Request> request = cluster.request_of(word, demand.parts_on_fullest_host);
  // The node judges such a request, as it may have a policy that this host lacks.
  if (!asked || !request) return Done{};
  demand.has_slot_per_task = !asked->has(RequestKey::kSlots);

  const UsableNodes usable = usable_nodes(cluster, job);
  if (usable.kinds.empty()) return Done{};
  BINDD_ASSIGN(const std::vector<HostGroup> groups, able_groups(usable, *request, job, demand));
  if (groups.empty()) return Done{};
  const Result<Sizing> sizing = size_job(*request, groups, demand);
  if (!sizing) return Done{};

  if (sizing->takes_whole_hosts) {
    job.shared = JOB_SHARED_NONE;
    // Such a job has a task for each node. With a count, srun would start as many tasks as fit.
    if (!given(job.num_tasks) && !given(job.ntasks_per_node)) {
      job.ntasks_per_node = 1;
      return Done{};
    }
  }
  if (sizing->cpus <= demand.own_cpus || sizing->cpus >= NO_VAL16) return Done{};
  return raise_cpus_per_task(job, static_cast<int>(sizing->cpus), {job, usable, demand});
}

}  // namespace bindd::slurm
