// How many tasks of a job with a request fit on each node, now and as running jobs leave.
#pragma once

#include <ctime>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "plugins/slurm/select/cons_tres.h"
#include "plugins/slurm/select/placer.h"

namespace bindd::slurm {

// The fewest cores that Slurm counts for this many tasks on the node.
int cores_for(const Job& job, const Node& node, int tasks);
// The fewest and the most tasks that one node of the job may have.
int least_tasks(const Job& job);
int most_tasks(const Job& job);
// The tasks that the job deals to one of its nodes, which are counted from 0.
int dealt_tasks(const Job& job, int node_count, int position);

class Outlook {
 public:
  static constexpr std::time_t kEnd = std::numeric_limits<std::time_t>::max();

  Outlook(const Job& job, ConsTres& slurm, Placer& placer);

  // The first few node counts at which the job has room. For a job that deals no tasks, the list
  // has only kAnyNodeCount, or is empty.
  std::vector<int> node_counts() const;
  // Lets jobs leave until there is room. Returns false if there never is.
  bool advance_to_room();
  // Removes the jobs that end by `time`. Returns whether any node has gained room.
  bool advance_to(std::time_t time);

  // For each node that has room, the cores on which its tasks would lie.
  std::vector<Offer> exact_offers(int node_count);
  // Like exact_offers(), but offers a whole node where Slurm cannot put too many tasks on it.
  std::vector<Offer> wide_offers(int node_count);
  // When the node gains its room. The time is 0 if the node has that room now.
  std::time_t since(int node) const { return rooms_[node].since; }

 private:
  struct Room {
    int tasks = 0;
    CoreSet busy;
    int free = 0;
    std::time_t since = 0;
  };

  const Placement* place(int node, const CoreSet& busy, int free, int tasks);
  int tasks_by_count(int node, int free) const;
  bool has_room_in_all() const;
  bool has_room_when_dealt(int node_count) const;
  bool let_next_leave(std::time_t by);
  void measure(int node, const CoreSet& busy, int free, std::time_t time);

  const Job& job_;
  ConsTres& slurm_;
  Placer& placer_;
  std::span<const Node> nodes_;
  std::vector<Room> rooms_;
  std::map<int, int, std::greater<>> nodes_by_tasks_;
  std::map<int, CoreSet> busy_later_;  // for each node that a job has left
  std::optional<Departure> next_;
  int gains_ = 0;
};

}  // namespace bindd::slurm
