// All that bindctl prints goes through here, unbuffered.
#pragma once

#include <string_view>

#include "agent/api/json.h"
#include "agent/base/result.h"

namespace bindd::cli {

// These fail if standard output does. Their value is the exit code 0, so a verb can end on one.
Result<int> print(std::string_view text);
Result<int> print_json(const json::object& object);
// `answer` with -json, else `text`.
Result<int> print_answer(const json::object& answer, std::string_view text);
// A grant or a placement. As text, one "key  value" line for each key that has something to say.
Result<int> print_grant(const json::object& grant);
// One such line.
std::string labelled_line(std::string_view label, std::string_view text);

// "bindctl: ..." on standard error.
void warn(std::string_view message);
// As JSON or as a warning. Gives the error's exit code.
int report(const Error& error);

}  // namespace bindd::cli
