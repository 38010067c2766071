// JSON as the agent reads it: bounded, and strict about the repeated keys that Boost.JSON ignores.
#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "agent/model/cpu_set.h"
#include "agent/model/request.h"

namespace bindd {

namespace json = boost::json;

enum class JsonDialect {
  kStrict,
  kHandWritten,  // comments, trailing commas, and what decode_text() reads
  kStored,       // strings need not be UTF-8, as the paths of cgroups need not be
};

// One object of at most 32 levels. An error names the line and column, or the repeated key.
Result<json::object> parse_json_object(std::string_view text,
                                       JsonDialect dialect = JsonDialect::kStrict);

// For reading the agent's own answers: a key that is absent or of another type reads as empty.
std::string_view text_at(const json::object& object, std::string_view key);
int64_t integer_at(const json::object& object, std::string_view key, int64_t otherwise = 0);
bool flag_at(const json::object& object, std::string_view key);
CpuSet cpus_at(const json::object& object, std::string_view key);
const json::array& array_at(const json::object& object, std::string_view key);
const json::object& object_at(const json::object& object, std::string_view key);

json::array to_json(std::span<const std::string> texts);
json::array to_json(std::span<const CpuSet> sets);
// A request's fields as JSON keys, each of its proper type.
json::object to_json(const PartialRequest& request);
// {"refused":"busy","reason":...} or {"error":...}
json::object to_json(const Error& error);

}  // namespace bindd

template <>
struct fmt::formatter<boost::json::string_view> : formatter<std::string_view> {
  auto format(boost::json::string_view text, format_context& context) const {
    return formatter<std::string_view>::format({text.data(), text.size()}, context);
  }
};
template <>
struct fmt::formatter<boost::json::string> : formatter<boost::json::string_view> {};
