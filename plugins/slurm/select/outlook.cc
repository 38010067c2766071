#include "plugins/slurm/select/outlook.h"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace bindd::slurm {

int cores_for(const Job& job, const Node& node, int tasks) {
  const auto cores = [&](std::int64_t cpus) {
    return (cpus + node.cpus_per_core - 1) / node.cpus_per_core;
  };
  const std::int64_t of_tasks = job.tasks_share_cores
                                    ? cores(std::int64_t{tasks} * job.cpus_per_task)
                                    : tasks * cores(job.cpus_per_task);
  return static_cast<int>(
      std::min<std::int64_t>(std::max(of_tasks, cores(job.min_cpus_per_node)), kMaxThreads + 1));
}

int least_tasks(const Job& job) {
  return job.max_nodes == 1 ? most_tasks(job) : std::max(job.tasks_per_node, 1);
}

int most_tasks(const Job& job) {
  return job.tasks_per_node > 0 ? job.tasks_per_node : std::max(job.tasks - job.min_nodes + 1, 1);
}

int dealt_tasks(const Job& job, int node_count, int position) {
  if (job.dealing == Dealing::kPacked) return position == 0 ? job.tasks - node_count + 1 : 1;
  return job.tasks / node_count + (position < job.tasks % node_count ? 1 : 0);
}

Outlook::Outlook(const Job& job, ConsTres& slurm, Placer& placer)
    : job_(job), slurm_(slurm), placer_(placer), nodes_(slurm.nodes()), rooms_(nodes_.size()) {
  for (int node = 0; node < std::ssize(nodes_); ++node) {
    measure(node, nodes_[node].busy, nodes_[node].free, 0);
  }
}

const Placement* Outlook::place(int index, const CoreSet& busy, int free, int tasks) {
  const Node& node = nodes_[index];
  const int cores = job_.has_fixed_cores ? free : cores_for(job_, node, tasks);
  return cores > free ? nullptr : placer_.place(*node.kind, busy, {job_.request, tasks, cores});
}

// The most tasks that Slurm, which only counts, would put on so many free cores.
int Outlook::tasks_by_count(int node, int free) const {
  return std::min(most_tasks(job_), free * nodes_[node].cpus_per_core / job_.cpus_per_task);
}

void Outlook::measure(int node, const CoreSet& busy, int free, std::time_t time) {
  Room& room = rooms_[node];
  int fitting = most_tasks(job_);
  if (nodes_[node].kind != nullptr) {
    fitting = 0;
    int low = std::max(least_tasks(job_), room.tasks + 1);
    int high = tasks_by_count(node, free);
    // The search begins with the most tasks, since those often fit.
    for (int tasks = high; low <= high; tasks = (low + high + 1) / 2) {
      if (place(node, busy, free, tasks) == nullptr) {
        high = tasks - 1;
      } else {
        fitting = tasks;
        low = tasks + 1;
      }
    }
  }
  if (fitting <= room.tasks) return;
  if (room.tasks > 0) --nodes_by_tasks_[room.tasks];
  ++nodes_by_tasks_[fitting];
  room = {fitting, busy, free, time};
  ++gains_;
}

bool Outlook::has_room_in_all() const {
  std::int64_t nodes = 0;
  std::int64_t tasks = 0;
  for (const auto& [each, count] : nodes_by_tasks_) {
    const std::int64_t taken = std::min<std::int64_t>(count, job_.max_nodes - nodes);
    nodes += taken;
    tasks += taken * each;
  }
  return nodes >= job_.min_nodes && tasks >= job_.tasks;
}

bool Outlook::has_room_when_dealt(int node_count) const {
  const int least = dealt_tasks(job_, node_count, node_count - 1);
  int large_enough = 0;
  for (const auto& [tasks, count] : nodes_by_tasks_) large_enough += tasks >= least ? count : 0;
  if (large_enough < node_count) return false;
  int position = 0;
  for (const Room& room : rooms_) {
    if (room.tasks >= dealt_tasks(job_, node_count, position)) ++position;
    if (position == node_count) return true;
  }
  return false;
}

std::vector<int> Outlook::node_counts() const {
  constexpr size_t kFew = 3;
  if (!has_room_in_all()) return {};
  if (job_.dealing == Dealing::kAny) return {ConsTres::kAnyNodeCount};
  const int largest = nodes_by_tasks_.begin()->first;
  const int most = std::min({job_.max_nodes, job_.tasks, static_cast<int>(rooms_.size())});
  std::vector<int> counts;
  for (int count = job_.min_nodes; count <= most && counts.size() < kFew; ++count) {
    if (dealt_tasks(job_, count, 0) <= largest && has_room_when_dealt(count))
      counts.push_back(count);
  }
  return counts;
}

bool Outlook::let_next_leave(std::time_t by) {
  if (!next_) next_ = slurm_.next_departure();
  if (!next_ || next_->time > by) return false;
  for (const Share& share : next_->shares) {
    const Node& node = nodes_[share.node];
    if (node.kind == nullptr || rooms_[share.node].tasks == most_tasks(job_)) continue;
    CoreSet& busy = busy_later_.try_emplace(share.node, node.busy).first->second;
    busy -= share.cores - node.kind->geometry().specialised;
    measure(share.node, busy, node.kind->geometry().cores - busy.size(), next_->time);
  }
  next_.reset();
  return true;
}

bool Outlook::advance_to_room() {
  while (node_counts().empty()) {
    for (const int before = gains_; gains_ == before;) {
      if (!let_next_leave(kEnd)) return false;
    }
  }
  return true;
}

bool Outlook::advance_to(std::time_t time) {
  const int before = gains_;
  while (let_next_leave(time)) {
  }
  return gains_ > before;
}

std::vector<Offer> Outlook::exact_offers(int node_count) {
  const bool deals = node_count != ConsTres::kAnyNodeCount;
  const int least = deals ? dealt_tasks(job_, node_count, node_count - 1) : 1;
  const int most = deals ? dealt_tasks(job_, node_count, 0) : most_tasks(job_);
  std::vector<Offer> offers;
  for (int node = 0; node < std::ssize(rooms_); ++node) {
    const Room& room = rooms_[node];
    if (room.tasks < least) continue;
    if (nodes_[node].kind == nullptr || job_.has_fixed_cores) {
      offers.push_back({node});
    } else if (const Placement* placement =
                   place(node, room.busy, room.free, std::min(room.tasks, most))) {
      offers.push_back({node, placement->cores});
    }
  }
  return offers;
}

std::vector<Offer> Outlook::wide_offers(int node_count) {
  std::vector<Offer> offers = exact_offers(node_count);
  for (Offer& offer : offers) {
    const Room& room = rooms_[offer.node];
    if (room.tasks == tasks_by_count(offer.node, room.free)) offer.cores.reset();
  }
  return offers;
}

}  // namespace bindd::slurm
