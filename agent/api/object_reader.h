// Reads an object that somebody else wrote. Ask for every key that is valid, then call finish():
//
//   ObjectReader in(parameters, "-");
//   Decoder{in}(kSlotField, slot);
//   BINDD_TRY(in.finish());  // the first bad value, or a key that nobody asked for
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "agent/api/json.h"

namespace bindd {

// A key that is absent, null or bad reads as nothing.
class ObjectReader {
 public:
  // `prefix` goes before a key's name in errors.
  ObjectReader(const json::object& object, std::string prefix)
      : object_(object), prefix_(std::move(prefix)) {}

  const json::value* value(std::string_view key);
  const json::object* object(std::string_view key);
  const json::array* array(std::string_view key);
  std::optional<std::string> text(std::string_view key);
  // All the request's fields, and `binding`.
  PartialRequest request();

  // Keeps the first failure for finish().
  void fail(std::string_view key, std::string_view message);
  template <typename T>
  std::optional<T> accept(std::string_view key, Result<T> result) {
    if (result) return *std::move(result);
    fail(key, result.error().message);
    return std::nullopt;
  }

  Result<> finish() const;
  // Like finish(), but allows keys that nobody asked for.
  Result<> first_failure() const { return error_ ? Result<>(*error_) : Done{}; }

 private:
  const json::object& object_;
  std::string prefix_;
  boost::container::small_vector<std::string_view, 64> known_;
  std::optional<Error> error_;
};

// A string, number or boolean as a user would type it. An array's elements are joined by commas.
Result<std::string> plain_text(const json::value& value);

}  // namespace bindd
