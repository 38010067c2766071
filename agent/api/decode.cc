#include "agent/api/decode.h"

#include <cmath>

namespace bindd {

Result<> decode_value(const json::value& value, const Field& field, std::string& text) {
  BINDD_ASSIGN(text, plain_text(value));
  if (text.find('\0') != std::string::npos) return invalid("text cannot hold a NUL");
  return field.form == Field::Form::kId ? check_job_id(text) : Done{};
}

Result<> decode_value(const json::value& value, const Field& /*field*/, bool& flag) {
  BINDD_ASSIGN(const std::string text, plain_text(value));
  BINDD_ASSIGN(flag, parse_boolean(text));
  return Done{};
}

Result<> decode_value(const json::value& value, const Field& /*field*/, CpuSet& cpus) {
  BINDD_ASSIGN(const std::string text, plain_text(value));
  BINDD_ASSIGN(cpus, CpuSet::parse(text));
  return Done{};
}

Result<> decode_value(const json::value& value, const Field& field, Counts& counts) {
  if (!value.is_object()) return invalid("an object, in { }, is expected");
  for (const auto& entry : value.get_object()) {
    BINDD_ASSIGN(const int64_t count, decode_number(entry.value(), field));
    counts.emplace_back(std::string(entry.key()), count);
  }
  return Done{};
}

Result<int64_t> decode_number(const json::value& value, const Field& field) {
  if (field.form == Field::Form::kSeconds && value.is_number())
    return std::llround(value.to_number<double>() * 1000);
  BINDD_ASSIGN(const std::string text, plain_text(value));
  if (field.form == Field::Form::kDuration) return parse_duration(text);
  return parse_integer(text, field.least, field.most);
}

}  // namespace bindd
