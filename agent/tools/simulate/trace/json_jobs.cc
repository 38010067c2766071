// JSON: an object for each job, as `sacct --json` or Grid Engine writes it, or a flat one that may
// also hold the keys of a request.

#include <algorithm>
#include <deque>
#include <utility>

#include "agent/api/json.h"
#include "agent/base/text.h"
#include "agent/tools/simulate/trace/formats.h"
#include "agent/tools/simulate/trace/gridengine.h"
#include "agent/tools/simulate/trace/json_cutter.h"
#include "agent/tools/simulate/trace/spreadsheet.h"

namespace bindd {
namespace {

// An array that was saved with an object on each line reads the same.
std::string_view without_array_marks(std::string_view line) {
  line = trim(line);
  if (line.starts_with('[')) line.remove_prefix(1);
  if (line.ends_with(',') || line.ends_with(']')) line.remove_suffix(1);
  return trim(line);
}

// Otherwise each line stands alone, so that a damaged one costs no other.
bool begins_document(std::string_view line) {
  JsonCutter cutter;
  const auto whole = cutter.read(line, 0);
  if (!whole.empty()) return whole.size() > 1 || whole[0].text != without_array_marks(line);
  return trim(line).ends_with('{') || trim(line).ends_with('[') || trim(line).ends_with(',') ||
         cutter.unfinished().text.empty();
}

const json::value* member_at(const json::object& object, std::string_view outer,
                             std::string_view inner) {
  const json::value* part = object.if_contains(outer);
  return part != nullptr && part->is_object() ? part->get_object().if_contains(inner) : nullptr;
}

class JsonJobs final : public TraceFormat {
 public:
  std::string_view name() const override { return name_; }

  void read(std::string_view line, int64_t number, TraceBuilder& trace) override {
    if (!is_document_ && without_array_marks(line).empty()) return;
    if (std::exchange(is_first_, false)) is_document_ = begins_document(line);
    if (!is_document_) {
      read_job(without_array_marks(line), number, trace);
      return;
    }
    for (const auto& [text, first] : cutter_.read(line, number)) read_job(text, first, trace);
  }

  void finish(TraceBuilder& trace) override {
    const auto& [text, first] = cutter_.unfinished();
    if (!text.empty()) trace.skip({"a JSON object that is cut short"}, first);
  }

 private:
  void read_job(std::string_view text, int64_t line, TraceBuilder& trace) {
    auto object = parse_json_object(text, JsonDialect::kHandWritten);
    // Schedulers pass on the bytes of a job's name as they are.
    if (!object) object = parse_json_object(text, JsonDialect::kStored);
    texts_.clear();
    if (!object) {
      trace.skip(
          {is_document_ ? "not a JSON object" : "not one JSON object on one line", quote(text)},
          line);
    } else if (member_at(*object, "time", "submission") != nullptr) {
      name_ = "sacct";
      trace.add_once(slurm_row(*object), line);
    } else if (object->contains("job_number") && object->contains("submission_time")) {
      name_ = "gridengine";
      gridengine_record(*object).add_to(trace, line);
    } else {
      read_flat(*object, line, trace);
    }
  }

  Row slurm_row(const json::object& job) {
    // Slurm writes 0 or its NO_VAL for what has not happened.
    const auto time = [&](std::string_view key) {
      const std::string_view text = text_of(member_at(job, "time", key));
      return text == "0" || text == "4294967294" ? "" : text;
    };
    Row row;
    row.set(TraceField::kId, text_of(job.if_contains("job_id")));
    row.set(TraceField::kSubmit, time("submission"));
    if (member_at(job, "time", "start") != nullptr) row.set(TraceField::kStart, time("start"));
    if (member_at(job, "time", "end") != nullptr) row.set(TraceField::kEnd, time("end"));
    row.set(TraceField::kRuntime, text_of(member_at(job, "time", "elapsed")));
    const json::value* state = member_at(job, "state", "current");
    if (state != nullptr && state->is_array()) state = state->get_array().if_contains(0);
    row.set(TraceField::kState, text_of(state));
    const json::value* allocated = member_at(job, "tres", "allocated");
    if (allocated == nullptr || !allocated->is_array()) return row;
    for (const json::value& each : allocated->get_array()) {
      if (each.is_object() && text_of(each.get_object().if_contains("type")) == "cpu") {
        row.set(TraceField::kCpus, text_of(each.get_object().if_contains("count")));
      }
    }
    return row;
  }

  GridEngineRecord gridengine_record(const json::object& job) {
    const auto text = [&](std::string_view key) { return text_of(job.if_contains(key)); };
    return {text("job_number"), text("task_number"), text("submission_time"), text("start_time"),
            text("end_time"),   text("slots"),       text("pe_taskid")};
  }

  void read_flat(const json::object& job, int64_t line, TraceBuilder& trace) {
    Row row;
    for (const auto& [key, value] : job) {
      const std::string_view text = text_of(&value);
      // Beside a count of CPUs, "cores" is the request's.
      const auto field = key == "cores" && job.contains("cpus") ? std::nullopt : field_named(key);
      if (field) {
        row.set(*field, text);
      } else if (key != "binding" && find_request_field(key) == nullptr) {
        trace.ignore_key(key, line);
      } else if (!value.is_null() && key != "walltime") {  // it matters only beside reservations
        if (const Result<> set = row.request.set(key, text); !set) {
          trace.skip({"an invalid request", set.error().message}, line);
          return;
        }
      }
    }
    std::optional<Unusable> unusable = check_is_job(row);
    // With sacct's headings for keys, it was a table once.
    if (!unusable && (job.contains("Elapsed") || job.contains("Submit")))
      unusable = spreadsheet_.check(row, job.contains("Elapsed"), line, trace);
    if (unusable) {
      trace.skip(*unusable, line);
    } else {
      trace.add(std::move(row), line);
    }
  }

  // It lasts until the next job.
  std::string_view text_of(const json::value* value) {
    if (value == nullptr || value->is_null()) return "";
    if (value->is_string()) return value->get_string();
    return texts_.emplace_back(json::serialize(*value));
  }

  std::string_view name_ = "jsonl";
  bool is_first_ = true;
  bool is_document_ = false;
  JsonCutter cutter_;
  SpreadsheetCheck spreadsheet_;
  std::deque<std::string> texts_;
};

}  // namespace

std::unique_ptr<TraceFormat> recognise_json(std::string_view line) {
  const bool begins = line == "[" || without_array_marks(line).starts_with('{');
  return begins ? std::make_unique<JsonJobs>() : nullptr;
}

}  // namespace bindd
