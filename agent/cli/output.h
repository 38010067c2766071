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

// These fail if standard output does. Their value is the exit code 0, so a verb can end on one.
Result<int> print(std::string_view text);
Result<int> print_json(const json::object& object);
Result<int> print_json(const Message auto& message) { return print(encode(message) + '\n'); }
// `answer` with -json, else `text`.
Result<int> print_answer(const json::object& answer, std::string_view text);
Result<int> print_answer(const Message auto& answer, std::string_view text) {
  return prints_json ? print_json(answer) : print(text);
}
Result<int> print_grant(const Grant& grant);
// To the file that a flag names, which is replaced in one step, or else as print().
Result<int> write_to(const std::string& path, std::string_view text);
inline bool is_standard_output(const std::string& path) { return path.empty() || path == "-"; }

// One "key  value" line for each of the main keys that has something to say.
std::string placement_text(const Placement& placement);
// A line for each slot, under a heading that calls them `slot`.
std::string layout_table(const Placement& placement, std::string_view slot = "SLOT", int first = 0);
// On a terminal and without -long, `text` with `stand_in` for a topology string of over a line.
std::string abridged(std::string_view text,
                     std::string_view stand_in = "(a long string; -long shows it)");
// One "key  value" line.
std::string labelled_line(std::string_view label, std::string_view text);

// "bindctl: ..." on standard error.
void warn(std::string_view message);
// As JSON or as a warning. Gives the error's exit code.
int report(const Error& error);

}  // namespace bindd::cli
