// Shows a host's status to people. All the text that comes out is printable().
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "agent/api/answers.h"
#include "agent/base/layout.h"
#include "agent/cli/invocation.h"
#include "agent/tools/status/host_map.h"

namespace bindd {

// What standard output can show.
struct Screen {
  int columns = 80;
  int rows = 0;  // the height that a page must fit, or 0 if the page may scroll
  bool colour = false;
  bool is_terminal = false;  // true only for a terminal that can move its cursor

  // A page that is drawn again and again must not scroll.
  static Screen present(bool is_redrawn = false);
};

std::string status_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                        const Screen& screen);
// The part of the status below the map: the jobs, the waiters, the reservations and the warnings.
std::string lists_text(const HostDescription& host, const HostStatus& status, const Marks& marks,
                       const Screen& screen, size_t most_jobs = SIZE_MAX);
std::string status_svg(const HostDescription& host, const HostStatus& status, const Marks& marks);
// Describes one binding, with one key on each line.
std::string grant_text(const Grant& grant, const Screen& screen);
std::string waiter_text(const WaiterInfo& waiter, const Screen& screen);
// The stages of a decision, with a map after each stage that changes the map.
std::string explanation_text(const HostDescription& host, std::span<const StageInfo> stages,
                             std::span<const CpuSet> slots, const Screen& screen);

// The map alone, with its legend.
std::string map_text(const HostMap& map, const Marks& marks, const Screen& screen);
// A shorter map, with one character for each core.
std::string dense_map_text(const HostMap& map, const Marks& marks, const Screen& screen);
// `text` in the colour of `mark`, if the screen has colours.
std::string marked(std::string_view text, int mark, const Screen& screen);

// "2 sockets, 8 cores, 16 threads: 10 free, 2 jobs"
std::string headline(const HostDescription& host, const HostStatus& status);
// Returns empty text for a topology string that is too long to show.
std::string topology_text(std::string_view label, std::string_view letters, const Screen& screen);
// Keys each job by its ancestors' grants and its own, so that a child sorts right after its parent.
std::map<std::vector<GrantNumber>, const Grant*> jobs_by_lineage(const HostStatus& status);
// "slurm:812"
std::string job_name(const Grant& grant);
// "0-7 gpu:0-3", or "unbound"
std::string holding_text(const Grant& job);
std::string user_name(int64_t uid);

// Fills in each waiter's command from this process's own /proc, which hides what the site hides.
void read_commands(std::span<WaiterInfo> waiters);
// Cuts the commands to the room that the other columns leave, or gives them a line of their own.
// The table's last column must be flush right.
void add_command_column(Table& table, std::vector<std::string> commands, int width);
// Fills in each job's usage. If the agent does not answer, the jobs are left unchanged.
void fetch_usage(const cli::Invocation& invocation, std::span<Grant> jobs);
// Adds USE and COMMAND to a table that has a row for each job, unless no job has either.
void add_usage_columns(Table& table, std::span<const Grant* const> jobs, int width);

}  // namespace bindd
