// The words of a status: everything but the map. All text that comes out is printable().
#pragma once

#include <string>
#include <vector>

#include "agent/api/json.h"
#include "agent/tools/status/host_map.h"

namespace bindd {

struct JobLine {
  int mark;
  std::string job;
  std::string user;
  std::string request;
  std::string cpus;
  std::string age;
  std::string state;
  std::string enforcement;
};

// "2 sockets, 8 cores, 16 threads: 10 free, 2 jobs"
std::string headline(const json::object& topology, const json::object& status);
// Each child comes below its parent, indented.
std::vector<JobLine> job_lines(const json::object& status, const Marks& marks);
// What an admin should know of the host and of each job.
std::vector<std::string> warnings_of(const json::object& status);
// "12 C (cores), 1 X (L3 cache)", or "nothing".
std::string largest_requests(const json::object& status);

// "slurm:812"
std::string job_name(const json::object& grant);
std::string user_name(int64_t uid);
// "2x4 C tight" for two slots of four cores: a binding without what is at its default.
std::string brief_request(std::string_view binding, int64_t slots);
std::string age_of(const json::object& grant, const json::object& status);
// Strings as they are, and lists with commas between.
std::string words_of(const json::value& value);

}  // namespace bindd
