#include "plugins/slurm/select/glue/job_reader.h"

#include <algorithm>
#include <span>
#include <string_view>

#include "plugins/slurm/controller/cluster.h"

namespace bindd::slurm {
namespace {

// Slurm 25.05 renamed the flags of SelectTypeParameters.
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 5, 0) && !defined(CR_SOCKET)
constexpr unsigned kAllocatesSockets = SELECT_SOCKET;
constexpr unsigned kLeastLoadedNodes = SELECT_LLN;
#else
constexpr unsigned kAllocatesSockets = CR_SOCKET;
constexpr unsigned kLeastLoadedNodes = CR_LLN;
#endif

bool contains(const char* text, std::string_view word) {
  return text != nullptr && std::string_view(text).find(word) != std::string_view::npos;
}

bool is_gpu(const gres_state_t* gres) { return gres->plugin_id == gres_get_gpu_plugin_id(); }

// Whether gres.conf ties any of the job's GRES to some of a node's cores.
bool has_gres_affinity(const job_record_t& record, bitstr_t* offered) {
  const auto wanted = items_of<gres_state_t>(record.gres_list_req);
  if (wanted.empty()) return false;
  for (int index = 0; const node_record_t* node = next_node_bitmap(offered, &index); ++index) {
    for (const gres_state_t* gres : items_of<gres_state_t>(node->gres_list)) {
      const auto* state = static_cast<const gres_node_state_t*>(gres->gres_data);
      if (state->topo_core_bitmap == nullptr ||
          std::ranges::count(wanted, gres->plugin_id, &gres_state_t::plugin_id) == 0) {
        continue;
      }
      for (bitstr_t* near : std::span(state->topo_core_bitmap, state->topo_cnt)) {
        if (near != nullptr && bit_set_count(near) < node->tot_cores) return true;
      }
    }
  }
  return false;
}

bool names_sockets(const job_record_t& record) {
  const unsigned over_sockets = record.details->task_dist & SLURM_DIST_SOCKMASK;
  const multi_core_data_t* layout = record.details->mc_ptr;
  return over_sockets == SLURM_DIST_SOCKCYCLIC || over_sockets == SLURM_DIST_SOCKCFULL ||
         record.part_ptr->max_cpus_per_socket != INFINITE ||
         (layout != nullptr &&
          (given(layout->ntasks_per_socket) || given(layout->sockets_per_node) > 1 ||
           given(layout->cores_per_socket) > 1));
}

// A batch script is told its CPUs for each task, so its steps follow the allocation.
Dealing dealing_of(const job_record_t& record) {
  const unsigned distribution = record.details->task_dist;
  const unsigned base = distribution & SLURM_DIST_STATE_BASE;
  if ((record.batch_flag != 0 && record.het_job_id == 0) || base == SLURM_DIST_ARBITRARY ||
      base == SLURM_DIST_PLANE) {
    return Dealing::kAny;
  }
  const bool packs = (distribution & SLURM_DIST_PACK_NODES) != 0 &&
                     (distribution & SLURM_DIST_NODEMASK) != SLURM_DIST_NODECYCLIC;
  return packs ? Dealing::kPacked : Dealing::kEvenly;
}

bool has_rule_for_nodes(const job_record_t& record) {
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 5, 0)
  if (record.part_ptr->topology_name != nullptr) return true;
#endif
  const char* network = slurm_conf.topology_plugin;
  return (network != nullptr && !contains(network, "default") && !contains(network, "flat") &&
          !contains(network, "none")) ||
         (slurm_conf.select_type_param & kLeastLoadedNodes) != 0 ||
         (record.part_ptr->flags & PART_FLAG_LLN) != 0 ||
         (record.details->min_cpus == 1 && contains(slurm_conf.sched_params, "pack_serial_at_end"));
}

}  // namespace

Job read_job(const job_record_t& record, bitstr_t* offered, std::uint32_t min_nodes,
             std::uint32_t max_nodes) {
  const job_details_t& details = *record.details;
  Job job;
  job.request = request_word({record.spank_job_env, record.spank_job_env_size});
  job.min_nodes = given(min_nodes).value_or(1);
  job.max_nodes = given(max_nodes).value_or(node_record_count);
  job.tasks_per_node = details.overcommit != 0 ? 0 : given(details.ntasks_per_node).value_or(0);
  job.tasks = details.overcommit != 0 ? 0 : given(details.num_tasks).value_or(0);
  if (job.tasks == 0) job.tasks = job.min_nodes * std::max(job.tasks_per_node, 1);
  job.cpus_per_task = given(details.cpus_per_task).value_or(1);
  job.min_cpus_per_node =
      std::max<int>(given(details.pn_min_cpus).value_or(0), details.min_gres_cpu);
  if (job.tasks == 1 || job.max_nodes == 1) {
    job.min_cpus_per_node =
        std::max({job.min_cpus_per_node, given(details.min_cpus).value_or(0),
                  given(static_cast<std::uint32_t>(details.min_job_gres_cpu)).value_or(0)});
  }
  job.tasks_share_cores = details.mc_ptr == nullptr || details.mc_ptr->ntasks_per_core != 1;
  job.has_gres = record.gres_list_req != nullptr;
  job.has_fixed_cores = has_fixed_cores(record);
  const bool may_be_sized = !job.request.empty() && (job.cpus_per_task > 1 || job.has_fixed_cores);
  if (may_be_sized && job.tasks > 1 && job.tasks_per_node == 0) job.dealing = dealing_of(record);
  job.keeps_sockets = names_sockets(record) || has_gres_affinity(record, offered);
  job.slurm_picks_nodes = has_rule_for_nodes(record);
  return job;
}

bool takes_whole_nodes(const job_record_t& record) {
  return (record.details->whole_node & WHOLE_NODE_REQUIRED) != 0 || record.part_ptr->max_share == 0;
}

bool has_fixed_cores(const job_record_t& record) {
  const unsigned unit =
      record.part_ptr->cr_type != 0 ? record.part_ptr->cr_type : slurm_conf.select_type_param;
  return takes_whole_nodes(record) || (unit & kAllocatesSockets) != 0;
}

bool may_share_cores(const job_record_t& record) {
  const unsigned most = record.part_ptr->max_share;
  return (most & ~SHARED_FORCE) > 1 &&
         ((most & SHARED_FORCE) != 0 || record.details->share_res == 1);
}

bool wants_gpus(const job_record_t& record) {
  return std::ranges::any_of(items_of<gres_state_t>(record.gres_list_req), is_gpu);
}

int cpus_per_core(const job_record_t& record, int node_index) {
  return std::max<int>(1, job_mgr_determine_cpus_per_core(record.details, node_index));
}

std::string chosen_gpus(const job_record_t& record, int node_index) {
  CpuSet numbers;
  for (const gres_state_t* gres : items_of<gres_state_t>(record.gres_list_req)) {
    const auto* state = static_cast<const gres_job_state_t*>(gres->gres_data);
    if (is_gpu(gres) && state->gres_bit_select != nullptr &&
        node_index < static_cast<int>(state->total_node_cnt)) {
      numbers |= read_bits(state->gres_bit_select[node_index]);
    }
  }
  std::string names;
  for (const int number : numbers)
    names += fmt::format("{}gpu:{}", names.empty() ? "" : ",", number);
  return names;
}

}  // namespace bindd::slurm
