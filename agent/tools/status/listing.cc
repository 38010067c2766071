#include "agent/tools/status/listing.h"

#include <pwd.h>

#include <algorithm>
#include <array>
#include <map>

#include "agent/base/text.h"
#include "agent/base/time_text.h"
#include "agent/tools/draw/layout.h"

namespace bindd {
namespace {

int64_t count_letters(std::string_view topology, std::string_view letters) {
  return std::count_if(topology.begin(), topology.end(),
                       [&](char letter) { return letters.find(letter) != letters.npos; });
}

JobLine line_of(const json::object& job, int depth, const json::object& status, int mark) {
  constexpr int kDeepestIndent = 3;
  const std::string_view cpus = text_at(job, "cpus");
  const auto slots = static_cast<int64_t>(array_at(job, "slots").size());
  return {mark,
          std::string(std::min(depth, kDeepestIndent), ' ') + job_name(job),
          user_name(integer_at(job, "uid")),
          brief_request(text_at(job, "binding"), slots),
          cpus.empty() ? "unbound" : printable(cpus),
          age_of(job, status),
          printable(text_at(job, "state")),
          printable(text_at(job, "enforcement"))};
}

void add_job_warnings(const json::object& job, std::vector<std::string>& warnings) {
  const std::string name = job_name(job);
  if (const std::string_view why = text_at(job, "unbound"); !why.empty()) {
    warnings.push_back(fmt::format("{} is unbound: {}", name, printable(why)));
  }
  if (const json::array& others = array_at(job, "overlaps"); !others.empty()) {
    warnings.push_back(fmt::format("{} overlaps {}", name, words_of(others)));
  }
}

}  // namespace

std::string headline(const json::object& topology, const json::object& status) {
  const std::string letters = to_lower(text_at(topology, "topology"));
  const int64_t sockets = count_letters(letters, "s");
  const auto size_of = [](const json::array& list) { return static_cast<int64_t>(list.size()); };
  return fmt::format("{}{}, {}: {} free, {}", sockets > 0 ? count_of(sockets, "socket") + ", " : "",
                     count_of(count_letters(letters, "ce"), "core"),
                     count_of(size_of(array_at(topology, "cpus")), "thread"),
                     cpus_at(status, "free").size(),
                     count_of(size_of(array_at(status, "jobs")), "job"));
}

std::vector<JobLine> job_lines(const json::object& status, const Marks& marks) {
  std::map<int64_t, const json::object*> jobs;
  for (const json::value& job : array_at(status, "jobs")) {
    jobs[integer_at(job.as_object(), "grant")] = &job.as_object();
  }
  // Sorting by the grants on the way down from the top puts each tree in pre-order.
  std::map<std::vector<int64_t>, const json::object*> by_lineage;
  for (const auto& [grant, job] : jobs) {
    std::vector<int64_t> lineage = {grant};
    for (auto above = jobs.find(integer_at(*job, "parent_grant", -1));
         above != jobs.end() && lineage.size() < jobs.size();
         above = jobs.find(integer_at(*above->second, "parent_grant", -1))) {
      lineage.insert(lineage.begin(), above->first);
    }
    by_lineage[lineage] = job;
  }
  std::vector<JobLine> lines;
  lines.reserve(jobs.size());
  for (const auto& [lineage, job] : by_lineage) {
    lines.push_back(line_of(*job, static_cast<int>(lineage.size()) - 1, status, marks.of(*job)));
  }
  return lines;
}

std::vector<std::string> warnings_of(const json::object& status) {
  std::vector<std::string> warnings;
  const std::string_view mode = text_at(status, "mode");
  if (mode == "observing") warnings.emplace_back("observing: nothing is refused or bound");
  if (mode == "disabled") warnings.emplace_back("disabled: every request succeeds, unbound");
  for (const json::value& warning : array_at(status, "warnings")) {
    warnings.push_back(words_of(warning));
  }
  if (const json::array& unknown = array_at(status, "unknown"); !unknown.empty()) {
    warnings.push_back("running, but unknown to the agent: " + words_of(unknown));
  }
  // One cause often troubles every job; it is said once.
  std::map<std::string, std::vector<std::string>> jobs_by_warning;
  for (const char* list : {"jobs", "reservations"}) {
    for (const json::value& job : array_at(status, list)) {
      add_job_warnings(job.as_object(), warnings);
      for (const json::value& warning : array_at(job.as_object(), "warnings")) {
        jobs_by_warning[words_of(warning)].push_back(job_name(job.as_object()));
      }
    }
  }
  for (const auto& [warning, jobs] : jobs_by_warning) {
    warnings.push_back(fmt::format("{}: {}", join(jobs, ", "), warning));
  }
  return warnings;
}

std::string largest_requests(const json::object& status) {
  struct Named {
    std::string_view unit;
    char needs;  // without this letter the unit only stands in for another
    std::string_view noun;
  };
  constexpr std::array<Named, 7> kUnits = {{{"C", 'c', "core"},
                                            {"T", 't', "thread"},
                                            {"X", 'x', "L3 cache"},
                                            {"N", 'n', "NUMA node"},
                                            {"S", 's', "socket"},
                                            {"E", 'e', "efficiency core"},
                                            {"EX", 'x', "efficiency L3 cache"}}};
  const std::string letters = to_lower(text_at(status, "topology"));
  std::vector<std::string> requests;
  for (const auto& [unit, needs, noun] : kUnits) {
    const int64_t count = integer_at(object_at(status, "available"), unit);
    if (count == 0 || letters.find(needs) == std::string::npos) continue;
    requests.push_back(fmt::format("{} ({})", count_of(count, noun), unit));
  }
  return requests.empty() ? "nothing" : join(requests, " or ");
}

std::string job_name(const json::object& grant) {
  const std::string_view source = text_at(grant, "source");
  return printable(fmt::format("{}{}{}", source, source.empty() ? "" : ":", text_at(grant, "job")));
}

std::string user_name(int64_t uid) {
  // A look-up may go to a directory server.
  static std::map<int64_t, std::string> names;
  const auto [name, is_new] = names.try_emplace(uid);
  if (is_new) {
    const passwd* user = getpwuid(static_cast<uid_t>(uid));
    name->second = user != nullptr ? printable(user->pw_name) : std::to_string(uid);
  }
  return name->second;
}

std::string brief_request(std::string_view binding, int64_t slots) {
  std::string_view amount;
  std::string_view unit;
  std::string rest;
  for (const std::string_view pair : split(binding, ',')) {
    const size_t equals = pair.find('=');
    const std::string_view key = pair.substr(0, equals);
    const std::string_view value = pair.substr(equals + 1);
    if (equals == std::string_view::npos) {
      rest += fmt::format(",{}", pair);
    } else if (key == "bamount") {
      amount = value;
    } else if (key == "bunit") {
      unit = value;
    } else if (key == "bstrategy" || key == "bpolicy" || key == "btype" || key == "binstance") {
      if (value != "pack" && value != "slot" && value != "set") rest += fmt::format(" {}", value);
    } else {
      rest += fmt::format(" {}", pair);
    }
  }
  if (amount.empty()) return "-";
  return printable(
      fmt::format("{}{} {}{}", slots > 1 ? fmt::format("{}x", slots) : "", amount, unit, rest));
}

std::string age_of(const json::object& grant, const json::object& status) {
  const int64_t seconds = integer_at(status, "now") - integer_at(grant, "since");
  return format_duration(std::max<int64_t>(seconds, 0) * 1000);
}

std::string words_of(const json::value& value) {
  if (value.is_string()) return printable(value.get_string());
  if (!value.is_array()) return printable(json::serialize(value));
  std::vector<std::string> pieces;
  for (const json::value& piece : value.get_array()) pieces.push_back(words_of(piece));
  return join(pieces, ", ");
}

}  // namespace bindd
