#include "agent/api/object_reader.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <vector>

#include "agent/base/text.h"

namespace bindd {

Result<std::string> plain_text(const json::value& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_object() || value.is_null()) return invalid("text or a number is expected");
  if (value.is_array()) {
    std::vector<std::string> pieces;
    for (const json::value& element : value.get_array()) {
      BINDD_ASSIGN(pieces.emplace_back(), plain_text(element));
    }
    return join(pieces, ",");
  }
  if (value.is_int64()) return std::to_string(value.get_int64());
  if (!value.is_double()) return json::serialize(value);
  std::array<char, 400> digits;  // enough for any double without an exponent
  const auto printed =
      std::to_chars(digits.begin(), digits.end(), value.get_double(), std::chars_format::fixed);
  return std::string(digits.begin(), printed.ptr);
}

const json::value* ObjectReader::value(std::string_view key) {
  known_.push_back(key);
  for (const auto& entry : object_) {
    if (std::string_view(entry.key()) == key)
      return entry.value().is_null() ? nullptr : &entry.value();
  }
  return nullptr;
}

const json::object* ObjectReader::object(std::string_view key) {
  const json::value* found = value(key);
  if (found && !found->is_object()) fail(key, "an object, in { }, is expected");
  return found ? found->if_object() : nullptr;
}

const json::array* ObjectReader::array(std::string_view key) {
  const json::value* found = value(key);
  if (found && !found->is_array()) fail(key, "an array, in [ ], is expected");
  return found ? found->if_array() : nullptr;
}

std::optional<std::string> ObjectReader::text(std::string_view key) {
  const json::value* found = value(key);
  if (!found) return std::nullopt;
  std::optional<std::string> given = accept(key, plain_text(*found));
  if (!given || given->find('\0') == std::string::npos) return given;
  fail(key, "text cannot hold a NUL");
  return std::nullopt;
}

PartialRequest ObjectReader::request() {
  PartialRequest request;
  const auto read = [&](std::string_view name) {
    const std::optional<std::string> given = text(name);
    if (!given) return;
    const Result<> set = request.set(name, *given);
    // The message already names the field, after a dash.
    if (!set && !error_) {
      const std::string& message = set.error().message;
      error_ = invalid(message.starts_with('-') ? prefix_ + message.substr(1) : message);
    }
  };
  for (const RequestField& field : request_fields()) read(field.name);
  read("binding");
  return request;
}

void ObjectReader::fail(std::string_view key, std::string_view message) {
  if (!error_) error_ = invalid(fmt::format("{}{}: {}", prefix_, printable(key), message));
}

Result<> ObjectReader::finish() const {
  for (const auto& entry : object_) {
    const std::string_view key = entry.key();
    if (std::find(known_.begin(), known_.end(), key) != known_.end()) continue;
    const std::string_view scope = prefix_ == "-" ? std::string_view() : prefix_;
    const std::string_view meant = nearest(key, {known_.data(), known_.size()});
    std::string advice = "no key is valid here";
    if (!meant.empty()) {
      advice = "the nearest valid one is " + quote(fmt::format("{}{}", scope, meant));
    } else if (!known_.empty()) {
      advice = fmt::format("the valid keys are {}", fmt::join(known_, ", "));
    }
    return invalid(
        fmt::format("unknown key {}; {}", quote(fmt::format("{}{}", scope, key)), advice));
  }
  return first_failure();
}

}  // namespace bindd
