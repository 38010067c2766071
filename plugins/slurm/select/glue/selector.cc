#include "plugins/slurm/select/glue/selector.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "plugins/slurm/select/chooser.h"
#include "plugins/slurm/select/glue/job_reader.h"
#include "plugins/slurm/select/outlook.h"

namespace bindd::slurm {
namespace {

using Clock = std::chrono::system_clock;

// A remembered placement takes about 300 bytes.
constexpr size_t kPlacementsPerNode = 32;
constexpr size_t kFewestPlacements = 4096;

Job job_of(const Call& call, const JobTest& test) {
  return read_job(*call.job, test.offered(), call.min_nodes, call.max_nodes);
}

Patience::Waiter waiter_of(const job_record_t& job) {
  return {job.job_id, job.array_recs == nullptr ? 0 : job.array_recs->task_cnt, job.restart_cnt};
}

}  // namespace

Selector::Selector(std::unique_ptr<Cluster> cluster)
    : cluster_(std::move(cluster)),
      table_(*cluster_),
      placer_(*cluster_),
      patience_(cluster_->unsplit_wait()) {}

int Selector::answer(const Call& call) {
  const job_record_t& job = *call.job;
  // The job with the id 0 stands for a reservation.
  if (job.job_id == 0 || job.details == nullptr || job.part_ptr == nullptr || call.min_nodes == 0 ||
      call.reserved == nullptr || !cluster_->covers(job.part_ptr->name)) {
    return call.pass_on();
  }
  placer_.forget_beyond(kFewestPlacements + kPlacementsPerNode * node_record_count);

  const std::string request = request_word({job.spank_job_env, job.spank_job_env_size});
  if (request.empty()) {
    if (!cluster_->places_plain_jobs() || has_fixed_cores(job)) return call.pass_on();
    if (call.mode == SELECT_MODE_RUN_NOW) return start_plain(call);
    return call.mode == SELECT_MODE_WILL_RUN ? forecast_plain(call) : call.pass_on();
  }
  // The node refuses a request that cannot be read, and tells the user why.
  if (!cluster_->request_of(request, 1)) return call.pass_on();
  if (call.mode == SELECT_MODE_RUN_NOW) return start_request(call);
  return call.mode == SELECT_MODE_WILL_RUN ? forecast_request(call) : test_request(call);
}

int Selector::start_plain(const Call& call) {
  JobTest test(call, table_);
  test.slurms_own();
  const std::optional<Allocation> own = test.allocation();
  if (!own) return test.slurms_own();
  const Job job = job_of(call, test);
  const Verdict verdict = Chooser(job, test, placer_).start_plain(*own, [&] {
    return may_wait(call) && Clock::now() < deadline_of(*call.job);
  });
  if (verdict == Verdict::kNotNow) {
    // Nothing else may happen before the wait ends, so the scheduler must look again by itself.
    queue_job_scheduler();
    return test.refuse();
  }
  return verdict == Verdict::kSlurmsOwn ? test.slurms_own() : SLURM_SUCCESS;
}

// Backfill must keep a node for a job that waits, or later jobs would take its cores.
int Selector::forecast_plain(const Call& call) {
  const std::time_t now = std::time(nullptr);
  if (!may_wait(call) || call.period == nullptr || call.period->start > now) return call.pass_on();
  JobTest test(call, table_);
  const int result = test.slurms_own();
  if (result != SLURM_SUCCESS || call.job->start_time > std::time(nullptr)) return result;
  const Job job = job_of(call, test);
  const std::vector<int> nodes = test.chosen_nodes();
  if (nodes.size() == 1 && Chooser(job, test, placer_).would_be_split(nodes.front())) {
    call.job->start_time = std::max(now, Clock::to_time_t(deadline_of(*call.job)));
    queue_job_scheduler();
  }
  return result;
}

// Somebody sits before an srun or salloc, which may also have --immediate. A job that may preempt
// is urgent, and the parts of a heterogeneous job must start together.
bool Selector::may_wait(const Call& call) const {
  return patience_.allows_waiting() && call.job->batch_flag != 0 && call.job->het_job_id == 0 &&
         (call.preemptible == nullptr || list_count(call.preemptible) == 0);
}

Patience::Time Selector::deadline_of(const job_record_t& job) {
  patience_.tidy([](const Patience::Waiter& waiter) {
    const job_record_t* record = find_job_record(waiter.job);
    return record != nullptr && IS_JOB_PENDING(record) && waiter_of(*record) == waiter;
  });
  return patience_.deadline(waiter_of(job), Clock::now());
}

int Selector::start_request(const Call& call) {
  JobTest test(call, table_);
  const int result = test.slurms_own_without_preemption();
  if (result != SLURM_SUCCESS && !test.has_departures()) return result;
  const std::optional<Allocation> own = test.allocation();
  const Job job = job_of(call, test);
  const Verdict verdict = Chooser(job, test, placer_).start_request(own);
  return verdict == Verdict::kNotNow ? test.refuse() : SLURM_SUCCESS;
}

int Selector::forecast_request(const Call& call) {
  JobTest test(call, table_);
  const Job job = job_of(call, test);
  const std::optional<Forecast> forecast = Chooser(job, test, placer_).forecast_request();
  return forecast ? test.adopt(*forecast) : test.refuse();
}

// Whether the job could ever run. Otherwise it would keep the jobs behind it waiting for ever.
int Selector::test_request(const Call& call) {
  const Job job = read_job(*call.job, call.nodes, call.min_nodes, call.max_nodes);
  const int tasks = least_tasks(job);
  for (int index = 0; const node_record_t* record = next_node_bitmap(call.nodes, &index); ++index) {
    const NodeKind* kind = table_.kind_of(*record);
    if (kind == nullptr) continue;
    const Node node{.cpus_per_core = cpus_per_core(*call.job, index)};
    // With GRES, only an allocation tells how many cores Slurm counts.
    const int cores = job.has_fixed_cores || job.has_gres
                          ? kind->geometry().cores - kind->geometry().specialised.size()
                          : cores_for(job, node, tasks);
    if (placer_.place(*kind, {}, {job.request, tasks, cores}) == nullptr) {
      bit_clear(call.nodes, index);
    }
  }
  return call.pass_on();
}

}  // namespace bindd::slurm
