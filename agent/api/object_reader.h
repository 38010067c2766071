// Reads an object that somebody else wrote. Ask for every key that is valid, then call finish():
//
//   ObjectReader in(parameters, "-");
//   const auto slot = in.integer("slot", 0, 7);
//   BINDD_TRY(in.finish());  // the first bad value, or a key that nobody asked for
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "agent/api/json.h"
#include "agent/base/enum_names.h"

namespace bindd {

// A key that is absent, null or bad reads as nothing. Numbers and flags may be quoted.
class ObjectReader {
 public:
  // `prefix` goes before a key's name in errors.
  ObjectReader(const json::object& object, std::string prefix);

  const json::value* value(std::string_view key) {
    known_.push_back(key);
    return (marks_ & mark_of(key)) != 0 ? look_up(key) : nullptr;
  }
  const json::object* object(std::string_view key);
  const json::array* array(std::string_view key);
  std::optional<std::string> text(std::string_view key);
  template <NamedEnum Enum>
  Enum choice(std::string_view key, Enum otherwise) {
    const std::optional<std::string> word = text(key);
    return word ? accept(key, parse_enum<Enum>(*word)).value_or(otherwise) : otherwise;
  }
  std::optional<int64_t> integer(std::string_view key, int64_t least, int64_t most);
  std::optional<bool> flag(std::string_view key);
  std::optional<CpuSet> cpus(std::string_view key);
  // Seconds, or text such as "2h".
  std::optional<Milliseconds> duration(std::string_view key);
  // All the request's fields, and `binding`.
  PartialRequest request();

  // Keeps the first failure for finish().
  void fail(std::string_view key, std::string_view message);
  void require(std::string_view key);
  template <typename T>
  std::optional<T> accept(std::string_view key, Result<T> result) {
    if (result) return *std::move(result);
    fail(key, result.error().message);
    return std::nullopt;
  }

  Result<> finish() const;
  // The same, but keys that nobody asked for are no fault.
  Result<> first_failure() const { return error_ ? Result<>(*error_) : Done{}; }

 private:
  // A call has few of the keys that it might have, and most others differ from them in this bit.
  static constexpr uint64_t mark_of(std::string_view key) {
    return uint64_t{1} << (key.empty() ? 0 : key.size() * 11 + key.back()) % 64;
  }
  const json::value* look_up(std::string_view key);
  std::optional<std::string> text_of(std::string_view key, const json::value& found);

  const json::object& object_;
  uint64_t marks_ = 0;  // of the object's keys
  std::string prefix_;
  boost::container::small_vector<std::string_view, 64> known_;
  size_t found_ = 0;
  std::optional<Error> error_;
};

// A string, number or boolean as one would type it; an array of those, joined by commas.
Result<std::string> plain_text(const json::value& value);

}  // namespace bindd
