// Reads a message from JSON, by the message's table of fields.
#pragma once

#include <algorithm>
#include <concepts>
#include <limits>

#include "agent/api/field.h"
#include "agent/api/object_reader.h"
#include "agent/base/enum_names.h"

namespace bindd {

template <Message T>
Result<T> decode_answer(const json::object& object);

// Each overload reads one member of a message. Numbers and booleans may be quoted.
Result<> decode_value(const json::value& value, const Field& field, std::string& text);
Result<> decode_value(const json::value& value, const Field& field, bool& flag);
Result<> decode_value(const json::value& value, const Field& field, CpuSet& cpus);
Result<> decode_value(const json::value& value, const Field& field, Counts& counts);
Result<int64_t> decode_number(const json::value& value, const Field& field);

template <std::integral Number>
Result<> decode_value(const json::value& value, Field field, Number& number) {
  using Limits = std::numeric_limits<Number>;
  field.least = std::max<int64_t>(field.least, Limits::min());
  field.most = std::min<uint64_t>(field.most, Limits::max());
  BINDD_ASSIGN(number, decode_number(value, field));
  return Done{};
}

template <NamedEnum Enum>
Result<> decode_value(const json::value& value, const Field& /*field*/, Enum& choice) {
  BINDD_ASSIGN(const std::string text, plain_text(value));
  BINDD_ASSIGN(choice, parse_enum<Enum>(text));
  return Done{};
}

template <Message T>
Result<> decode_value(const json::value& value, const Field& /*field*/, T& message) {
  if (!value.is_object()) return invalid("an object, in { }, is expected");
  BINDD_ASSIGN(message, decode_answer<T>(value.get_object()));
  return Done{};
}

template <typename T>
Result<> decode_value(const json::value& value, const Field& field, std::vector<T>& elements) {
  if (!value.is_array()) return invalid("an array, in [ ], is expected");
  elements.reserve(value.get_array().size());
  for (const json::value& element : value.get_array()) {
    BINDD_TRY(decode_value(element, field, elements.emplace_back()));
  }
  return Done{};
}

template <typename T>
Result<> decode_value(const json::value& value, const Field& field, std::optional<T>& maybe) {
  return decode_value(value, field, maybe.emplace());
}

// Reads the rows of a message's table from `in`, which keeps the first failure.
struct Decoder {
  ObjectReader& in;

  void operator()(const Field& field, auto& member) const {
    if (const json::value* value = in.value(field.name)) {
      in.accept(field.name, decode_value(*value, field, member));
    } else if (field.is_required) {
      in.fail(field.name, "a value is required");
    }
  }
  void operator()(const Field& /*field*/, PartialRequest& request) const { request = in.request(); }
};

// An unknown key is an error. Errors name a field as its flag: "-slot: ...".
template <Message Call>
Result<Call> decode_call(const json::object& parameters) {
  Call call;
  ObjectReader in(parameters, "-");
  Call::fields(call, Decoder{in});
  BINDD_TRY(in.finish());
  if constexpr (requires { call.check(); }) BINDD_TRY(call.check());
  return call;
}

// Unknown keys are ignored, since a newer agent may send more keys.
template <Message T>
Result<T> decode_answer(const json::object& object) {
  T answer;
  ObjectReader in(object, "");
  T::fields(answer, Decoder{in});
  BINDD_TRY(in.first_failure());
  return answer;
}

}  // namespace bindd
