#include "plugins/slurm/select/glue/job_test.h"

#include <algorithm>
#include <stdexcept>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "plugins/slurm/select/glue/job_reader.h"

namespace bindd::slurm {
namespace {

// A heterogeneous job is preempted as a whole, and only its leader is listed.
std::vector<job_record_t*> parts_of(job_record_t* job) {
  return job->het_job_list == nullptr ? std::vector{job}
                                      : items_of<job_record_t>(job->het_job_list);
}

bool holds_cores(const job_record_t& job) {
  return IS_JOB_RUNNING((&job)) && job.job_resrcs != nullptr &&
         job.job_resrcs->core_bitmap != nullptr && job.job_resrcs->node_bitmap != nullptr;
}

}  // namespace

JobTest::JobTest(const Call& call, NodeTable& table)
    : call_(call), table_(table), offered_(bit_copy(call.nodes)) {}

const NodeChoice& JobTest::choice() {
  if (choice_) return *choice_;
  bitstr_t* required = call_.job->details->req_node_bitmap;
  const OwnedBits usable(bit_copy(offered()));
  if (required != nullptr) {
    // A job that names as many nodes as it can use has no choice of nodes.
    const auto named = static_cast<std::uint32_t>(bit_set_count(required));
    const bool needs_no_more = result_ == SLURM_SUCCESS && bit_equal(call_.nodes, required) != 0 &&
                               call_.job->details->num_tasks <= named;
    if (named == call_.max_nodes || needs_no_more) bit_and(usable.get(), required);
  }
  return choice_.emplace(table_.read(*call_.job, usable.get(), call_.reserved->exc_cores));
}

int JobTest::position_of(int index) {
  const std::vector<int>& indices = choice().indices;
  const auto found = std::ranges::lower_bound(indices, index);
  return found == indices.end() || *found != index ? -1 : static_cast<int>(found - indices.begin());
}

// The cores of all of a job's nodes follow each other in one bitmap.
Allocation JobTest::shares_of(const job_resources_t& resources) {
  Allocation shares;
  int first = 0;

  for (int index = 0; const node_record_t* node = next_node_bitmap(resources.node_bitmap, &index);
       ++index) {
    if (first + node->tot_cores > bit_size(resources.core_bitmap)) break;
    if (const int position = position_of(index); position >= 0) {
      shares.push_back({position, read_bits(resources.core_bitmap, first, node->tot_cores)});
    }
    first += node->tot_cores;
  }
  return shares;
}

std::optional<Allocation> JobTest::allocation() {
  const job_resources_t* resources = call_.job->job_resrcs;
  if (result_ != SLURM_SUCCESS || resources == nullptr || resources->core_bitmap == nullptr) {
    return std::nullopt;
  }
  Allocation shares = shares_of(*resources);
  if (shares.size() != resources->nhosts || shares.empty() ||
      std::ranges::any_of(shares, [](const Share& share) { return share.cores.empty(); })) {
    throw std::runtime_error("cons_tres made an allocation that bindd cannot read");
  }
  // A job that names no number of tasks has one on each node, however many CPUs it has there.
  const job_details_t& details = *call_.job->details;
  const bool counts_tasks = details.num_tasks != 0 || details.ntasks_per_node != 0;
  for (int host = 0; Share & share : shares) {
    if (counts_tasks && resources->tasks_per_node != nullptr) {
      share.tasks = std::max<int>(resources->tasks_per_node[host++], 1);
    }
    share.gpus = chosen_gpus(*call_.job, choice().indices[share.node]);
  }
  return shares;
}

std::vector<int> JobTest::chosen_nodes() {
  std::vector<int> nodes;
  for (int index = 0; next_node_bitmap(call_.nodes, &index) != nullptr; ++index) {
    if (const int position = position_of(index); position >= 0) nodes.push_back(position);
  }
  return nodes;
}

int JobTest::ask(const Call& call) {
  if (std::exchange(has_asked_, true) && call.victims != nullptr) FREE_NULL_LIST(*call.victims);
  own_is_last_ = false;
  return result_ = call.pass_on();
}

int JobTest::slurms_own() {
  if (own_is_last_) return result_;
  bit_copybits(call_.nodes, offered());
  ask(call_);
  own_is_last_ = true;
  return result_;
}

int JobTest::slurms_own_without_preemption() {
  Call call = call_;
  call.preemptible = nullptr;
  bit_copybits(call.nodes, offered());
  return ask(call);
}

// The cores that are not offered are masked, as a reservation's cores are.
int JobTest::ask_with(std::span<const Offer> offers, int node_count, Call call) {
  if (node_count != kAnyNodeCount) call.min_nodes = call.max_nodes = call.wanted_nodes = node_count;
  const OwnedCoreArray masks(build_core_array());
  bitstr_t** reserved = call.reserved->exc_cores;
  std::uint32_t fewest_cpus = INFINITE;
  bit_clear_all(call.nodes);
  for (const Offer& offer : offers) {
    const int index = choice().indices[offer.node];
    bit_set(call.nodes, index);
    if (reserved != nullptr && reserved[index] != nullptr) masks[index] = bit_copy(reserved[index]);
    if (!offer.cores) continue;
    fewest_cpus = std::min<std::uint32_t>(
        fewest_cpus, offer.cores->size() * choice().nodes[offer.node].cpus_per_core);
    if (masks[index] == nullptr) masks[index] = bit_alloc(node_record_table_ptr[index]->tot_cores);
    const bitoff_t size = bit_size(masks[index]);
    const OwnedBits others(bit_alloc(size));
    bit_set_all(others.get());
    for (const int core : *offer.cores) {
      if (core < size) bit_clear(others.get(), core);
    }
    bit_or(masks[index], others.get());
  }
  resv_exc_t masked = *call.reserved;
  masked.exc_cores = masks.get();
  call.reserved = &masked;

  job_record_t& job = *call.job;
  const auto [priority, reason] = std::pair(job.priority, job.state_reason);
  part_record_t& partition = *job.part_ptr;
  const auto limits = std::pair(partition.max_cpus_per_node, partition.max_cpus_per_socket);
  // Until a job has run in a partition, cons_tres counts masked cores against these two limits.
  // The offers have no more cores than Slurm's own answer, which has kept the limits.
  const bool lifts_limits =
      limits != std::pair(INFINITE, INFINITE) && !has_core_map(&partition) &&
      call.min_nodes == call.max_nodes &&
      std::ranges::all_of(offers, [](const Offer& offer) { return offer.cores.has_value(); });
  if (lifts_limits) partition.max_cpus_per_node = partition.max_cpus_per_socket = INFINITE;
  // --mincpus names the CPUs that must be free on a node, and Slurm's own answer may take fewer.
  const std::uint32_t min_cpus = job.details->pn_min_cpus;
  job.details->pn_min_cpus = std::min(min_cpus, fewest_cpus);
  ask(call);
  job.details->pn_min_cpus = min_cpus;
  if (lifts_limits) std::tie(partition.max_cpus_per_node, partition.max_cpus_per_socket) = limits;
  // cons_tres holds a job whose tasks it fails to lay out, and here that would be the offer's
  // fault.
  job.priority = priority;
  job.state_reason = reason;
  return result_;
}

std::optional<Allocation> JobTest::allocate(std::span<const Offer> offers, int node_count) {
  Call call = call_;
  call.preemptible = nullptr;
  ask_with(offers, node_count, call);
  return allocation();
}

std::optional<Allocation> JobTest::preempt(std::span<const Offer> offers, int node_count,
                                           Victims victims) {
  const auto is_offered = [&](const Share& share) {
    const auto offer = std::ranges::lower_bound(offers, share.node, {}, &Offer::node);
    return offer != offers.end() && offer->node == share.node &&
           (!offer->cores || offer->cores->intersects(share.cores));
  };
  const auto is_in_the_way = [&](const job_record_t* part) {
    return holds_cores(*part) && std::ranges::any_of(shares_of(*part->job_resrcs), is_offered);
  };
  const OwnedList allowed(list_create(nullptr));
  for (job_record_t* job : items_of<job_record_t>(call_.preemptible)) {
    if (victims == Victims::kAny || std::ranges::any_of(parts_of(job), is_in_the_way)) {
      list_append(allowed.get(), job);
    }
  }
  Call call = call_;
  call.preemptible = list_count(allowed.get()) == 0 ? nullptr : allowed.get();
  if (ask_with(offers, node_count, call) != SLURM_SUCCESS) return std::nullopt;
  return allocation().value_or(Allocation());
}

std::optional<Forecast> JobTest::forecast(std::span<const Offer> offers, int node_count) {
  if (ask_with(offers, node_count, call_) != SLURM_SUCCESS) return std::nullopt;
  return Forecast{call_.job->start_time, chosen_nodes()};
}

int JobTest::adopt(const Forecast& forecast) {
  bit_clear_all(call_.nodes);
  for (const int node : forecast.nodes) bit_set(call_.nodes, choice().indices[node]);
  call_.job->start_time = forecast.start;
  return SLURM_SUCCESS;
}

int JobTest::refuse() {
  free_job_resources(&call_.job->job_resrcs);
  if (call_.victims != nullptr) FREE_NULL_LIST(*call_.victims);
  // The controller shows a lack of licences, for example, as the job's reason.
  return result_ == SLURM_SUCCESS ? SLURM_ERROR : result_;
}

const std::vector<JobTest::Leaver>& JobTest::leavers() {
  if (leavers_) return *leavers_;
  std::vector<Leaver> leavers;
  const std::time_t now = std::time(nullptr);
  std::unordered_set<const job_record_t*> preemptible;
  for (job_record_t* job : items_of<job_record_t>(call_.preemptible)) {
    for (const job_record_t* part : parts_of(job)) {
      if (!holds_cores(*part)) continue;
      leavers.push_back({now, part->job_resrcs});
      preemptible.insert(part);
    }
  }
  if (may_share_cores(*call_.job)) {
    for (job_resources_t* resources : allocations_in(call_.job->part_ptr)) {
      if (resources->core_bitmap != nullptr) leavers.push_back({now, resources});
    }
  }
  if (call_.mode == SELECT_MODE_WILL_RUN && (call_.job->bit_flags & TEST_NOW_ONLY) == 0) {
    const auto first = std::ssize(leavers);
    const will_run_data_t period = call_.period == nullptr ? will_run_data_t{} : *call_.period;
    for (const job_record_t* job : items_of<job_record_t>(job_list)) {
      if (!holds_cores(*job) || preemptible.contains(job)) continue;
      // As in cons_tres, the jobs that end before the period are gone, and the answer is "now".
      if (period.start > now && job->end_time < period.start) {
        leavers.push_back({now, job->job_resrcs});
      } else if (period.end == 0 || job->end_time <= period.end) {
        leavers.push_back({std::max(job->end_time, now + 1), job->job_resrcs});
      }
    }
    std::ranges::sort(leavers.begin() + first, leavers.end(), {}, &Leaver::time);
  }
  return leavers_.emplace(std::move(leavers));
}

std::optional<Departure> JobTest::next_departure() {
  if (departed_ == leavers().size()) return std::nullopt;
  const Leaver& leaver = leavers()[departed_++];
  return Departure{leaver.time, shares_of(*leaver.resources)};
}

}  // namespace bindd::slurm
