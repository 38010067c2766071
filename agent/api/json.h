// JSON as the agent reads it: bounded, and strict about the repeated keys that Boost.JSON ignores.
#pragma once

#include <boost/json/array.hpp>
#include <boost/json/object.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "agent/base/result.h"
#include "agent/model/request.h"

namespace bindd {

namespace json = boost::json;

enum class JsonDialect {
  kStrict,
  kHandWritten,  // allows comments, trailing commas, and the encodings of decode_text()
  kStored,       // allows strings that are not UTF-8, such as the paths of some cgroups
};

// One object of at most 32 levels. An error names the line and column, or the repeated key.
Result<json::object> parse_json_object(std::string_view text,
                                       JsonDialect dialect = JsonDialect::kStrict);

}  // namespace bindd

template <>
struct fmt::formatter<boost::json::string_view> : formatter<std::string_view> {
  auto format(boost::json::string_view text, format_context& context) const {
    return formatter<std::string_view>::format({text.data(), text.size()}, context);
  }
};
template <>
struct fmt::formatter<boost::json::string> : formatter<boost::json::string_view> {};
