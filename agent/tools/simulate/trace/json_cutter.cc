#include "agent/tools/simulate/trace/json_cutter.h"

#include <algorithm>
#include <utility>

namespace bindd {
namespace {

// The length of the string with which `text` begins. None goes beyond its line.
size_t string_length(std::string_view text) {
  size_t end = 1;
  while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
  return std::min(end + 1, text.size());
}

}  // namespace

void JsonCutter::open(char bracket, int64_t number) {
  if (bracket == '[' && brackets_ == "{") {
    in_jobs_ = last_string_ == R"("jobs")";
    if (in_jobs_) piece_ = {};
  } else if (bracket == '{' && piece_.text.empty() &&
             (brackets_.empty() || brackets_ == "[" || (in_jobs_ && brackets_ == "{["))) {
    piece_ = {"{", number};
    piece_depth_ = brackets_.size();
  }
  brackets_ += bracket;
}

std::vector<JsonCutter::Piece> JsonCutter::read(std::string_view line, int64_t number) {
  std::vector<Piece> pieces;
  while (!line.empty()) {
    const char first = line.front();
    const std::string_view token = line.substr(0, first == '"' ? string_length(line) : 1);
    line.remove_prefix(token.size());
    if (!piece_.text.empty()) piece_.text += token;
    if (first == '"') {
      last_string_ = token;
    } else if (first == '{' || first == '[') {
      open(first, number);
    } else if ((first == '}' || first == ']') && !brackets_.empty()) {
      brackets_.pop_back();
      if (!piece_.text.empty() && brackets_.size() == piece_depth_) {
        pieces.push_back(std::exchange(piece_, {}));
      }
    }
  }
  if (!piece_.text.empty()) piece_.text += '\n';
  return pieces;
}

}  // namespace bindd
