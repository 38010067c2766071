// JSON lines: an object for each job, which may also hold the keys of a request.

#include <deque>

#include "agent/api/json.h"
#include "agent/base/text.h"
#include "agent/tools/simulate/formats.h"

namespace bindd {
namespace {

// An array that was saved with an object on each line reads the same.
std::string_view without_array_marks(std::string_view line) {
  line = trim(line);
  if (line.starts_with('[')) line.remove_prefix(1);
  if (line.ends_with(',') || line.ends_with(']')) line.remove_suffix(1);
  return trim(line);
}

class JsonLines final : public TraceFormat {
 public:
  std::string_view name() const override { return "jsonl"; }
  bool is_framing(std::string_view line) override { return without_array_marks(line).empty(); }

  std::optional<Unusable> split_row(std::string_view line, Row& row) override {
    const auto object = parse_json_object(without_array_marks(line), JsonDialect::kHandWritten);
    if (!object) return Unusable{"not one JSON object on one line", quote(line)};
    texts_.clear();
    for (const auto& [key, value] : *object) {
      const std::string& text = texts_.emplace_back(text_of(value));
      if (const auto field = field_named(key)) {
        row.set(*field, text);
      } else if (!value.is_null() && (key == "binding" || is_about_placement(key))) {
        const Result<> set = row.request.set(key, text);
        if (!set) return Unusable{"an invalid request", set.error().message};
      }
    }
    return check_is_job(row);
  }

 private:
  static std::string text_of(const json::value& value) {
    if (value.is_string()) return std::string(value.get_string());
    return value.is_null() ? "" : json::serialize(value);
  }

  // A time limit changes nothing where there are no reservations.
  static bool is_about_placement(std::string_view key) {
    return key != "walltime" && find_request_field(key) != nullptr;
  }

  std::deque<std::string> texts_;
};

}  // namespace

std::unique_ptr<TraceFormat> recognise_json_lines(std::string_view line) {
  const bool begins = trim(line) == "[" || without_array_marks(line).starts_with('{');
  return begins ? std::make_unique<JsonLines>() : nullptr;
}

}  // namespace bindd
