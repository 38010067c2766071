// Prometheus's text exposition format.

#include <set>

#include "agent/base/text.h"
#include "agent/tools/stats/views.h"

namespace bindd {
namespace {

// The format has these three escapes and no others. Ids hold no control characters.
std::string label(std::string_view name, std::string_view value) {
  std::string text = fmt::format(R"({}=")", name);
  for (const char letter : value) {
    if (letter == '\\' || letter == '"' || letter == '\n') text += '\\';
    text += letter == '\n' ? 'n' : letter;
  }
  return text + '"';
}

std::string seconds_text(int64_t microseconds) {
  std::string text = fmt::format("{:.6f}", static_cast<double>(microseconds) / 1e6);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

class Exposition {
 public:
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("bindd_{}", name);
    text_ += fmt::format("# HELP {} {}\n# TYPE {} {}\n", name_, help, name_, type);
  }
  template <typename Value>
  void sample(const Value& value, std::string_view labels = {}, std::string_view suffix = {}) {
    text_ += fmt::format("{}{}{} {}\n", name_, suffix,
                         labels.empty() ? "" : fmt::format("{{{}}}", labels), value);
  }
  void samples(std::string_view label_name, const Counts& counts) {
    for (const auto& [key, count] : counts) sample(count, label(label_name, key));
  }
  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_counters(const Statistics& stats, Exposition& out) {
  out.family("uptime_seconds", "gauge", "Time since the agent started.");
  out.sample(stats.uptime);
  out.family("requests_total", "counter", "Requests for a binding, by outcome.");
  out.samples("outcome", stats.outcomes);
  out.family("refusals_total", "counter", "Requests turned away, by the stage that refused them.");
  out.samples("stage", stats.stages);
  out.family("releases_total", "counter", "Bindings that have ended.");
  out.sample(stats.releases);
  out.family("log_lines_dropped_total", "counter", "Lines of the log that nobody read in time.");
  out.sample(stats.dropped_log_lines);

  out.family("request_duration_seconds", "histogram", "Time taken to answer a request.");
  for (const LatencyBucket& bucket : stats.latency) {
    out.sample(bucket.count, label("le", seconds_text(bucket.le_us)), "_bucket");
  }
  out.sample(stats.latency_count, label("le", "+Inf"), "_bucket");
  out.sample(seconds_text(stats.latency_sum_us), {}, "_sum");
  out.sample(stats.latency_count, {}, "_count");
}

void add_host(const HostStatus& status, Exposition& out) {
  out.family("info", "gauge", "The agent's mode, and the strongest enforcement that works.");
  out.sample(1, fmt::format("{},{}", label("mode", to_string(status.mode)),
                            label("enforcement", to_string(status.enforcement))));
  const CpuSet& free = status.free;
  const CpuSet& withheld = status.withheld;
  CpuSet held;
  for (const Grant& job : status.jobs) held |= job.cpus;
  for (const Grant& reservation : status.reservations) held |= reservation.cpus;
  out.family("threads", "gauge", "Hardware threads, by state.");
  out.samples("state", {{"free", free.size()},
                        {"held", (held - free - withheld).size()},
                        {"withheld", withheld.size()}});
  out.family("available_units", "gauge",
             "The largest amount of each unit that a request could have.");
  out.samples("unit", status.available);
  out.family("waiters", "gauge", "Requests in the queue.");
  out.sample(status.waiters.size());
  out.family("reservations", "gauge", "Advance reservations, begun or not.");
  out.sample(status.reservations.size());
  out.family("unknown_jobs", "gauge", "Jobs that a scheduler runs and the agent does not know.");
  out.sample(status.unknown.size());
}

std::string job_labels(const Grant& job) {
  // Prometheus keeps the label "job" for the scrape. The grant tells apart equal ids.
  return fmt::format("{},{},{},{},{}", label("job_id", job.job), label("source", job.source),
                     label("parent", job.parent), label("uid", fmt::to_string(job.uid)),
                     label("grant", fmt::to_string(job.grant)));
}

void add_gpus(const HostStatus& status, Exposition& out) {
  if (!status.free_gpus) return;
  std::set<std::string_view> held;
  for (const std::vector<Grant>* list : {&status.jobs, &status.reservations}) {
    for (const Grant& grant : *list) held.insert(grant.gpus.begin(), grant.gpus.end());
  }
  for (const std::string& gpu : *status.free_gpus) held.erase(gpu);
  out.family("gpus", "gauge", "GPUs, by state.");
  out.samples("state", {{"free", std::ssize(*status.free_gpus)}, {"held", std::ssize(held)}});
  out.family("job_gpus", "gauge", "GPUs in each binding that has any.");
  for (const Grant& job : status.jobs) {
    if (!job.gpus.empty()) out.sample(job.gpus.size(), job_labels(job));
  }
}

void add_jobs(const std::vector<Grant>& jobs, Exposition& out) {
  Counts states;
  for (const std::string_view state : names_of(GrantState{})) {
    if (state != to_string(GrantState::kEnded)) states.emplace_back(state, 0);
  }
  int64_t unbound = 0, overlapping = 0, warned = 0;
  for (const Grant& job : jobs) {
    ++states[static_cast<size_t>(job.state)].second;
    if (!job.unbound.empty()) ++unbound;
    if (!job.overlaps.empty()) ++overlapping;
    if (!job.warnings.empty()) ++warned;
  }
  out.family("jobs", "gauge", "Bindings, by state.");
  out.samples("state", states);
  out.family("troubled_jobs", "gauge", "Bindings that are unbound, overlap or have warnings.");
  out.samples("trouble", {{"unbound", unbound}, {"overlaps", overlapping}, {"warnings", warned}});

  out.family("job_threads", "gauge", "Hardware threads in each binding.");
  for (const Grant& job : jobs) out.sample(job.cpus.size(), job_labels(job));
}

}  // namespace

std::string prometheus_text(const Statistics& stats, const HostStatus& status) {
  Exposition out;
  add_counters(stats, out);
  add_host(status, out);
  add_jobs(status.jobs, out);
  add_gpus(status, out);
  return out.text();
}

}  // namespace bindd
