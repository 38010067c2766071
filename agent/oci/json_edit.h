// Changes one member of a JSON document and keeps every other byte. Parsing the document and
// writing it again would respell its numbers.
#pragma once

#include <string>
#include <string_view>

#include "agent/api/json.h"
#include "agent/base/result.h"

namespace bindd::oci {

class JsonDocument {
 public:
  static Result<JsonDocument> parse(std::string text);

  // A path is a JSON pointer, such as "/linux/resources". These functions read the document as it
  // was parsed. They return an empty value if the member is missing or of another type.
  std::string string_at(std::string_view path) const;
  int64_t integer_at(std::string_view path) const;
  json::array array_at(std::string_view path) const;

  // Also adds the objects on `path` that are missing.
  void set(std::string_view path, const json::value& value);
  const std::string& text() const { return text_; }

 private:
  const json::value& at(std::string_view path) const;

  std::string text_;
  json::value parsed_;
};

}  // namespace bindd::oci
