// JSON: an object for each job, as `sacct --json` or Grid Engine writes it, or a flat object that
// may also hold the keys of a request.

#include <algorithm>
#include <utility>

#include "agent/api/json.h"
#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"

namespace bindd {
namespace {

constexpr size_t kLargestObject = size_t{4} << 20;
constexpr size_t kMostLevels = 1000;
constexpr size_t kMostKeysNamed = 100;

// Null if there is no value at that JSON pointer.
const json::value* value_at(const json::value& job, std::string_view pointer) {
  boost::system::error_code absent;
  return job.find_pointer(pointer, absent);
}

std::string text_at(const json::value& job, std::string_view pointer = "") {
  const json::value* value = value_at(job, pointer);
  if (value == nullptr || value->is_null()) return "";
  return value->is_string() ? std::string(value->get_string()) : json::serialize(*value);
}

Row slurm_row(const json::value& job) {
  using enum TraceField;
  Row row{{{kId, text_at(job, "/job_id")},
           {kRuntime, text_at(job, "/time/elapsed")},
           {kState, text_at(job, value_at(job, "/state/current/0") ? "/state/current/0"
                                                                   : "/state/current")}}};
  for (const auto& [field, pointer] :
       {std::pair(kSubmit, "/time/submission"), {kStart, "/time/start"}, {kEnd, "/time/end"}}) {
    // Slurm writes 0 or its NO_VAL for what has not happened.
    const std::string time = text_at(job, pointer);
    if (value_at(job, pointer)) row.fields[field] = time == "0" || time == "4294967294" ? "" : time;
  }
  const json::value* allocated = value_at(job, "/tres/allocated");
  if (allocated == nullptr || !allocated->is_array()) return row;
  for (const json::value& each : allocated->get_array()) {
    if (text_at(each, "/type") == "cpu") row.fields[kSlurmCpus] = text_at(each, "/count");
  }
  return row;
}

void note_ignored_key(std::string_view key, int64_t line, Tally& ignored) {
  const std::string reason = "the key " + quote(key);
  if (std::ranges::count(ignored.entries, reason, &Tally::Entry::reason) > 0) {
    return ignored.add(reason, line);
  }
  if (ignored.entries.size() >= kMostKeysNamed) return ignored.add("other keys", line, quote(key));
  std::vector<std::string_view> keys = {"submit", "runtime", "cpus", "binding"};
  for (const RequestField& field : request_fields()) keys.push_back(field.name);
  const std::string_view meant = nearest(key, keys);
  ignored.add(reason, line, meant.empty() ? "" : fmt::format("did you mean {}?", meant));
}

OrUnusable<Row> flat_row(const json::object& job, int64_t line, Tally& ignored) {
  Row row{.id_is_unique = false};
  for (const auto& [key, value] : job) {
    // Beside a count of CPUs, "cores" is the request's.
    const auto field = key == "cores" && job.contains("cpus") ? std::nullopt : field_named(key);
    if (field) {
      row.fields[*field] = text_at(value);
    } else if (key != "binding" && find_request_field(key) == nullptr) {
      note_ignored_key(key, line, ignored);
    } else if (!value.is_null() && key != "walltime") {  // it matters only beside reservations
      const Result<> set = row.request.set(key, text_at(value));
      if (!set) return Unusable{"an invalid request", set.error().message};
    }
  }
  return row;
}

OrUnusable<Row> json_row(std::string_view text, int64_t line, Trace& trace) {
  auto object = parse_json_object(text, JsonDialect::kHandWritten);
  // Schedulers pass on the bytes of a job's name as they are.
  if (!object) object = parse_json_object(text, JsonDialect::kStored);
  if (!object) return garbled("not a whole JSON object", quote(text));
  const json::value job = *std::move(object);
  if (value_at(job, "/time/submission")) {
    trace.format = "sacct";
    return slurm_row(job);
  }
  if (!value_at(job, "/job_number") || !value_at(job, "/submission_time")) {
    return flat_row(job.get_object(), line, trace.ignored);
  }
  trace.format = "gridengine";
  const GridEngineJob record{text_at(job, "/job_number"),      text_at(job, "/task_number"),
                             text_at(job, "/submission_time"), text_at(job, "/start_time"),
                             text_at(job, "/end_time"),        text_at(job, "/slots"),
                             text_at(job, "/pe_taskid")};
  return record.row();
}

// Cuts JSON into its jobs as the lines arrive, since a year's history is too large to parse at
// once. The jobs are the objects at the top, in an array at the top, or in the array "jobs".
class JsonCutter {
 public:
  explicit JsonCutter(TraceReader& in) : in_(in) {}

  void read(std::string_view line) {
    // No member is written at the margin, so a damaged line costs no other line.
    if (line.starts_with('{') && !job_.empty()) end_job();
    line = trim(line);
    if (brackets_.empty() && line.find_first_of("{[") != 0) {
      return in_.add(garbled(kNoRecord, quote(line)), in_.number());
    }
    while (!line.empty()) {
      const std::string_view token = line.substr(0, line[0] == '"' ? string_length(line) : 1);
      line.remove_prefix(token.size());
      take(token);
    }
    if (!job_.empty()) job_ += '\n';
    if (job_.empty() && brackets_.size() > kMostLevels)
      in_.refuse("the JSON is nested deeper than 1,000 levels", in_.number());
    if (job_.size() <= kLargestObject) return;
    in_.refuse("a JSON object is larger than 4 MiB; sacct -X leaves out a job's steps",
               first_line_);
  }

  void end_job() {
    if (job_.empty()) return;
    in_.add(json_row(std::exchange(job_, ""), first_line_, in_.trace()), first_line_);
    brackets_.resize(job_depth_);
  }

 private:
  // Of the string with which `text` begins. No string goes beyond its line.
  static size_t string_length(std::string_view text) {
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return end + 1;
  }

  void take(std::string_view token) {
    const bool opens_jobs = token == "[" && brackets_ == "{" && last_string_ == R"("jobs")";
    if (opens_jobs) job_.clear();
    const bool is_among_jobs = brackets_.empty() || brackets_ == "[" || brackets_ == "{J";
    if (token == "{" && job_.empty() && is_among_jobs) {
      job_ = token;
      job_depth_ = brackets_.size();
      first_line_ = in_.number();
    } else if (!job_.empty()) {
      job_ += token;
    }
    if (token[0] == '"') last_string_ = token;
    if (token == "{" || token == "[") brackets_ += opens_jobs ? 'J' : token[0];
    if ((token == "}" || token == "]") && !brackets_.empty()) brackets_.pop_back();
    if (brackets_.size() == job_depth_) end_job();
  }

  TraceReader& in_;
  std::string job_;       // its text so far; empty between jobs
  std::string brackets_;  // those that are open, with J for the array "jobs"
  size_t job_depth_ = 0;  // how many brackets lie outside the job
  int64_t first_line_ = 0;
  std::string last_string_;
};

}  // namespace

bool read_json(TraceReader& in) {
  std::string_view first = trim(in.line());
  if (first.starts_with('[')) first = trim(first.substr(1));
  if (!first.empty() && !first.starts_with('{')) return false;
  in.trace().format = "jsonl";
  JsonCutter cutter(in);
  do {
    if (!is_comment(in.line())) cutter.read(in.line());
  } while (in.next_line());
  cutter.end_job();
  return true;
}

}  // namespace bindd
