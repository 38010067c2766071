// All that bindctl prints goes through here, unbuffered.
#pragma once

#include <string_view>

#include "agent/api/answers.h"
#include "agent/api/encode.h"
#include "agent/api/json.h"
#include "agent/base/result.h"

namespace bindd::cli {

// -json
inline bool prints_json = false;
// -long
inline bool prints_long = false;

// These fail if the write fails. On success they return the exit code 0, for a verb to pass on.
Result<int> print(std::string_view text);
Result<int> print_json(const json::object& object);
Result<int> print_json(const Message auto& message) { return print(encode(message) + '\n'); }
// Prints `answer` with -json, and otherwise `text`.
Result<int> print_answer(const json::object& answer, std::string_view text);
Result<int> print_answer(const Message auto& answer, std::string_view text) {
  return prints_json ? print_json(answer) : print(text);
}
Result<int> print_grant(const Grant& grant);
// Replaces the file at `path` in one step. An empty path or "-" means standard output.
Result<int> write_to(const std::string& path, std::string_view text);
inline bool is_standard_output(const std::string& path) { return path.empty() || path == "-"; }

// One "key  value" line for each main key that is not empty.
std::string placement_text(const Placement& placement);
// A table with a line for each slot. `slot` is the heading of the first column.
std::string layout_table(const Placement& placement, std::string_view slot = "SLOT", int first = 0);
// Replaces a topology string of more than a line by `stand_in`, on a terminal and without -long.
std::string abridged(std::string_view text,
                     std::string_view stand_in = "(a long string; -long shows it)");
// One "key  value" line.
std::string labelled_line(std::string_view label, std::string_view text);

// Prints "bindctl: ..." on standard error.
void warn(std::string_view message);
// Prints the error as JSON or as a warning, and returns its exit code.
int report(const Error& error);

}  // namespace bindd::cli
