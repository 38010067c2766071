// A verb's flags: rows of a table of fields, each tied to the member that takes its value.
#pragma once

#include <algorithm>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/api/decode.h"
#include "agent/api/field.h"

namespace bindd::cli {

// The type of a flag that may name a file. Unlike text, a path need not be UTF-8.
using Path = std::filesystem::path;

// A switch has no value name. A value whose name is in brackets is optional.
struct Flag : Field {
  // An error names the flag.
  std::function<Result<>(std::string_view text)> set;
  bool is_of_request = false;
};

// Finds a user's uid. Each program defines this, as a static program cannot use the name service.
Result<int64_t> look_up_user(const std::string& name);
// Reads a uid or a user's name.
Result<int64_t> parse_user(std::string_view text);

// Each reads a flag's text as the agent would read it from a JSON string.
Result<> read_flag(std::string_view text, const Field& field, Path& path);
Result<> read_flag(std::string_view text, const Field& field, std::string& member);

template <typename T>
Result<> read_flag(std::string_view text, const Field& field, T& member) {
  if (field.form != Field::Form::kUser) return decode_value(json::value(text), field, member);
  BINDD_ASSIGN(const int64_t user, parse_user(text));
  return decode_value(json::value(user), field, member);
}

template <typename T>
Result<> read_flag(std::string_view text, const Field& field, std::optional<T>& maybe) {
  return read_flag(text, field, maybe.emplace());
}

// The elements are separated by commas.
template <typename T>
Result<> read_flag(std::string_view text, const Field& field, std::vector<T>& elements) {
  for (const std::string_view piece : split(text, ',')) {
    if (!trim(piece).empty()) BINDD_TRY(read_flag(piece, field, elements.emplace_back()));
  }
  return Done{};
}

// The members that are added must outlive this object.
class Flags {
 public:
  // Giving a flag two different values is an error.
  template <typename T>
  void add(const Field& field, T& member) {
    auto set = [field, &member,
                first = std::optional<std::string>()](std::string_view text) mutable -> Result<> {
      T value{};
      BINDD_TRY(read_flag(text, field, value));
      if (first && !(value == member)) return given_twice(*first, text);
      first = text;
      member = std::move(value);
      return Done{};
    };
    add_named(field, std::move(set));
  }
  // Adds every field of a request, and -binding.
  void add(const Field& field, PartialRequest& request);

  // Adds every row of a message's table, except the rows that the verb fills in or does not use.
  template <Message T>
  void add(T& message, std::initializer_list<std::string_view> except = {}) {
    T::fields(message, [&](const Field& field, auto& member) {
      if (std::ranges::find(except, field.name) == except.end()) add(field, member);
    });
  }

  std::span<const Flag> all() const { return flags_; }
  const Flag* find(std::string_view name) const;

 private:
  static Error given_twice(std::string_view first, std::string_view second);
  void add_named(const Field& field, std::function<Result<>(std::string_view)> set);

  std::vector<Flag> flags_;
};

}  // namespace bindd::cli
