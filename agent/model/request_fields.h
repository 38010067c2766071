// The one table of request fields. Each row reads a field's text into a Request, and writes the
// field back as clean text.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/model/request.h"

namespace bindd {

// The members of a Request that one field sets.
struct FieldMembers {
  void (*copy)(const Request& from, Request& to);
  bool (*are_equal)(const Request& one, const Request& other);
};

struct FieldCodec {
  RequestField field;
  Result<> (*read)(std::string_view text, Request& request);
  std::string (*write)(const Request& request);
  FieldMembers members;
};

// The rows are in the order of the help.
std::span<const FieldCodec> field_codecs();

}  // namespace bindd
