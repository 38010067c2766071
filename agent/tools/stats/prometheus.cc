// Prometheus's text exposition format.

#include "agent/base/text.h"
#include "agent/tools/draw/layout.h"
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
  std::string text = fixed_point(static_cast<double>(microseconds) / 1e6, 6);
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
  void samples(std::string_view label_name, const json::object& counts) {
    for (const auto& [key, count] : counts)
      sample(count.to_number<int64_t>(), label(label_name, key));
  }
  const std::string& text() const { return text_; }

 private:
  std::string name_;
  std::string text_;
};

void add_counters(const json::object& stats, Exposition& out) {
  out.family("uptime_seconds", "gauge", "Time since the agent started.");
  out.sample(integer_at(stats, "uptime"));
  out.family("requests_total", "counter", "Requests for a binding, by outcome.");
  out.samples("outcome", object_at(stats, "outcomes"));
  out.family("refusals_total", "counter", "Requests turned away, by the stage that did it.");
  out.samples("stage", object_at(stats, "stages"));
  out.family("releases_total", "counter", "Bindings that have ended.");
  out.sample(integer_at(stats, "releases"));

  out.family("request_duration_seconds", "histogram", "Time taken to answer a request.");
  for (const json::value& entry : array_at(stats, "latency")) {
    const json::object& bucket = entry.as_object();
    out.sample(integer_at(bucket, "count"), label("le", seconds_text(integer_at(bucket, "le_us"))),
               "_bucket");
  }
  out.sample(integer_at(stats, "latency_count"), label("le", "+Inf"), "_bucket");
  out.sample(seconds_text(integer_at(stats, "latency_sum_us")), {}, "_sum");
  out.sample(integer_at(stats, "latency_count"), {}, "_count");
}

void add_host(const json::object& status, Exposition& out) {
  out.family("info", "gauge", "The agent's mode, and the strongest enforcement that works.");
  out.sample(1, fmt::format("{},{}", label("mode", text_at(status, "mode")),
                            label("enforcement", text_at(status, "enforcement"))));
  const CpuSet free = cpus_at(status, "free");
  const CpuSet withheld = cpus_at(status, "withheld");
  CpuSet held;
  for (const char* list : {"jobs", "reservations"}) {
    for (const json::value& job : array_at(status, list)) held |= cpus_at(job.as_object(), "cpus");
  }
  out.family("threads", "gauge", "Hardware threads, by state.");
  out.samples("state", {{"free", free.size()},
                        {"held", (held - free - withheld).size()},
                        {"withheld", withheld.size()}});
  out.family("available_units", "gauge",
             "The largest amount of each unit that a request could have.");
  out.samples("unit", object_at(status, "available"));
  out.family("waiters", "gauge", "Requests in the queue.");
  out.sample(array_at(status, "waiters").size());
  out.family("reservations", "gauge", "Advance reservations, begun or not.");
  out.sample(array_at(status, "reservations").size());
  out.family("unknown_jobs", "gauge", "Jobs that a scheduler runs and the agent does not know.");
  out.sample(array_at(status, "unknown").size());
}

void add_jobs(const json::array& jobs, Exposition& out) {
  json::object states = {{"held", 0}, {"running", 0}, {"lingering", 0}, {"suspended", 0}};
  json::object troubles = {{"unbound", 0}, {"overlaps", 0}, {"warnings", 0}};
  const auto count = [](json::object& counts, std::string_view key) {
    counts[key] = integer_at(counts, key) + 1;
  };
  for (const json::value& entry : jobs) {
    const json::object& job = entry.as_object();
    count(states, text_at(job, "state"));
    if (!text_at(job, "unbound").empty()) count(troubles, "unbound");
    for (const char* list : {"overlaps", "warnings"}) {
      if (!array_at(job, list).empty()) count(troubles, list);
    }
  }
  out.family("jobs", "gauge", "Bindings, by state.");
  out.samples("state", states);
  out.family("troubled_jobs", "gauge", "Bindings that are unbound, overlap or have warnings.");
  out.samples("trouble", troubles);

  // Prometheus keeps the label "job" for the scrape. The grant tells apart equal ids.
  out.family("job_threads", "gauge", "Hardware threads in each binding.");
  for (const json::value& entry : jobs) {
    const json::object& job = entry.as_object();
    out.sample(cpus_at(job, "cpus").size(),
               fmt::format("{},{},{},{},{}", label("job_id", text_at(job, "job")),
                           label("source", text_at(job, "source")),
                           label("parent", text_at(job, "parent")),
                           label("uid", fmt::to_string(integer_at(job, "uid"))),
                           label("grant", fmt::to_string(integer_at(job, "grant")))));
  }
}

}  // namespace

std::string prometheus_text(const json::object& stats, const json::object& status) {
  Exposition out;
  add_counters(stats, out);
  add_host(status, out);
  add_jobs(array_at(status, "jobs"), out);
  return out.text();
}

}  // namespace bindd
