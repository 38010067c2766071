// The one table of request fields. Each reads its text into a Request and writes it back, and what
// it writes is the text's clean form.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "agent/model/request.h"

namespace bindd {

struct FieldCodec {
  RequestField field;
  Result<> (*read)(std::string_view text, Request& request);
  std::string (*write)(const Request& request);
  void (*copy)(const Request& from, Request& to);
};

// In the order of the help.
std::span<const FieldCodec> field_codecs();

}  // namespace bindd
