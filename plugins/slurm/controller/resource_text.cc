#include "plugins/slurm/controller/resource_text.h"

#include <algorithm>
#include <optional>

#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

// "4" or "2G", but not a type such as "2080ti".
std::optional<int64_t> read_count(std::string_view text) {
  const size_t suffix = text.empty() ? text.npos : std::string_view("kmg").find(text.back() | 0x20);
  const int shift = suffix == text.npos ? 0 : 10 * (static_cast<int>(suffix) + 1);
  const Result<int64_t> count =
      parse_integer(text.substr(0, text.size() - (shift != 0)), 0, int64_t{1} << (50 - shift));
  return count ? std::optional(*count << shift) : std::nullopt;
}

}  // namespace

// Slurm reads the operators from left to right, with no precedence.
bool meets_constraint(std::string_view features, std::string_view constraint) {
  if (constraint.find('*') != constraint.npos) return true;
  struct Group {
    bool holds = true;
    bool joins_by_or = false;
    void join(bool next) { holds = joins_by_or ? holds || next : holds && next; }
  };
  const std::vector<std::string_view> has = split(features, ',');
  std::vector<Group> open(1);
  while (!constraint.empty()) {
    const size_t length = std::min(constraint.find_first_of("&,|()[]"), constraint.size());
    const char mark = constraint.front();
    if (length > 0) {
      open.back().join(std::ranges::count(has, constraint.substr(0, length)) > 0);
    } else if (mark == '(' || mark == '[') {
      open.emplace_back();
    } else if ((mark == ')' || mark == ']') && open.size() > 1) {
      open.end()[-2].join(open.back().holds);
      open.pop_back();
    } else {
      open.back().joins_by_or = mark == '|';
    }
    constraint.remove_prefix(std::max<size_t>(length, 1));
  }
  return open.front().holds;
}

std::vector<Gres> read_gres(std::string_view list) {
  std::vector<Gres> all;
  for (std::string_view entry : split(list, ',')) {
    if (entry.starts_with("gres/") || entry.starts_with("gres:")) entry.remove_prefix(5);
    std::string text(entry.substr(0, entry.find('(')));
    std::ranges::replace(text, '=', ':');
    std::vector<std::string_view> words = split(text, ':');
    std::erase(words, "no_consume");
    // A job's list for each task also has its CPUs.
    if (words.empty() || words[0].empty() || words[0] == "cpu") continue;
    const std::optional<int64_t> count = words.size() > 1 ? read_count(words.back()) : std::nullopt;
    if (count) words.pop_back();
    all.push_back(
        {std::string(words[0]), std::string(words.size() > 1 ? words[1] : ""), count.value_or(1)});
  }
  return all;
}

int64_t count_gres(const std::vector<Gres>& list, std::string_view name, std::string_view type) {
  int64_t count = 0;
  for (const Gres& gres : list) {
    if (gres.name == name && (type.empty() || gres.type == type)) count += gres.count;
  }
  return count;
}

}  // namespace bindd::slurm
