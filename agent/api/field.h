// A message is a struct with one table of fields, which feeds its JSON, its Varlink description and
// bindctl's flags:
//
//   struct GreetCall {
//     std::optional<int> times;
//     static void fields(auto& self, auto&& field) {
//       field(Field{"times", "N", "how often to say it"}.within(1, 9), self.times);
//     }
//   };
//
// A member is text, a flag, a whole number, a named enum, a CpuSet, another message, Counts, or an
// optional or a vector of those. A PartialRequest stands for all of the request's own fields.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/model/request.h"

namespace bindd {

struct Field {
  enum class Form {
    kPlain,
    kId,        // text that check_job_id() accepts
    kUser,      // a uid, which a flag may give by name
    kDuration,  // Milliseconds in the struct, and seconds in JSON
    kSeconds,   // like kDuration, but measured: it has no limit and no other spelling
  };

  std::string_view name;
  std::string_view value_name = {};  // for the flag; empty for a switch
  std::string_view help = {};
  Form form = Form::kPlain;
  bool is_required = false;  // An optional field is left out while it has its type's default.
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;

  constexpr bool is_in_seconds() const { return form == Form::kDuration || form == Form::kSeconds; }
  constexpr Field required() && { return is_required = true, *this; }
  constexpr Field within(int64_t low, int64_t high) && { return least = low, most = high, *this; }
};

// Rows for answers, which have no flags. An `if_any` key is left out while it has its default.
constexpr Field always(std::string_view name, std::string_view help = {}) {
  return Field{name, {}, help}.required();
}
constexpr Field if_any(std::string_view name, std::string_view help = {}) {
  return {name, {}, help};
}
constexpr Field seconds_if_any(std::string_view name, std::string_view help = {}) {
  return {name, {}, help, Field::Form::kSeconds};
}

// Numbers by name, in a fixed order. In JSON it is an object.
using Counts = std::vector<std::pair<std::string, int64_t>>;

inline int64_t count_named(const Counts& counts, std::string_view name) {
  for (const auto& [own_name, count] : counts) {
    if (own_name == name) return count;
  }
  return 0;
}

// A request that is a JSON object of its own.
struct RequestObject {
  PartialRequest request;

  static void fields(auto& self, auto&& field) { field(always("request"), self.request); }
};

struct IgnoreFields {
  void operator()(const Field& /*field*/, const auto& /*member*/) const {}
};

template <typename T>
concept Message = requires(T& message) { T::fields(message, IgnoreFields()); };

}  // namespace bindd
