#include "agent/oci/json_edit.h"

#include <boost/json/parse.hpp>
#include <boost/json/stream_parser.hpp>
#include <optional>
#include <vector>

#include "agent/base/text.h"

namespace bindd::oci {
namespace {

constexpr std::string_view kBlanks = " \t\r\n";

json::parse_options lenient() {
  json::parse_options options;
  options.max_depth = 256;
  options.allow_invalid_utf8 = true;
  return options;
}

// Takes one value, and the punctuation before it, from the front of valid JSON.
std::string_view take_value(std::string_view& rest) {
  rest.remove_prefix(rest.find_first_not_of(" \t\r\n,:"));
  json::stream_parser parser({}, lenient());
  const std::string_view value = rest.substr(0, parser.write_some(rest.data(), rest.size()));
  rest.remove_prefix(value.size());
  return value.substr(0, value.find_last_not_of(kBlanks) + 1);
}

bool closes_object(std::string_view rest) { return rest[rest.find_first_not_of(kBlanks)] == '}'; }

// Of two members with one name the last counts, as it does for the runtime.
std::optional<std::string_view> find_member(std::string_view object, std::string_view name) {
  std::optional<std::string_view> found;
  for (object.remove_prefix(1); !closes_object(object);) {
    const json::value key = json::parse(take_value(object), {}, lenient());
    const std::string_view value = take_value(object);
    if (key.get_string() == name) found = value;
  }
  return found;
}

// `value`, inside an object for each of `keys`.
std::string nested(std::span<const std::string_view> keys, json::value value) {
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) value = json::object{{*key, value}};
  return json::serialize(value);
}

}  // namespace

Result<JsonDocument> JsonDocument::parse(std::string text) {
  JsonDocument document;
  boost::system::error_code code;
  document.parsed_ = json::parse(text, code, {}, lenient());
  if (code) return invalid("not valid JSON: " + code.message());
  document.text_ = std::move(text);
  return document;
}

const json::value& JsonDocument::at(std::string_view path) const {
  static const json::value kMissing;
  boost::system::error_code missing;
  const json::value* value = parsed_.find_pointer(path, missing);
  return value != nullptr ? *value : kMissing;
}

std::string JsonDocument::string_at(std::string_view path) const {
  const json::string* text = at(path).if_string();
  return text != nullptr ? std::string(text->begin(), text->end()) : "";
}

int64_t JsonDocument::integer_at(std::string_view path) const {
  const int64_t* number = at(path).if_int64();
  return number != nullptr ? *number : 0;
}

json::array JsonDocument::array_at(std::string_view path) const {
  const json::array* array = at(path).if_array();
  return array != nullptr ? *array : json::array();
}

void JsonDocument::set(std::string_view path, const json::value& value) {
  const std::vector<std::string_view> names = split(path.substr(1), '/');
  std::span<const std::string_view> keys = names;
  std::string_view place = trim(text_);
  for (; !keys.empty() && place.starts_with('{'); keys = keys.subspan(1)) {
    const std::optional<std::string_view> member = find_member(place, keys.front());
    if (!member) {
      const std::string object = nested(keys, value);
      const char* comma = closes_object(place.substr(1)) ? "" : ",";
      text_.insert(&place.back() - text_.data(), comma + object.substr(1, object.size() - 2));
      return;
    }
    place = *member;
  }
  text_.replace(place.data() - text_.data(), place.size(), nested(keys, value));
}

}  // namespace bindd::oci
