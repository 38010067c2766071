#include "agent/model/request_words.h"

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "agent/base/text.h"

namespace bindd {

std::string letters_for(std::string_view words) {
  constexpr std::array<std::string_view, 6> kWords = {"thread", "core", "l2",
                                                      "l3",     "numa", "socket"};
  constexpr std::string_view kLetters = "TCYXNS";
  if (words.size() < 2) return std::string(words);
  std::string letters;
  for (const std::string_view piece : split(words, ',')) {
    std::string word = to_lower(trim(piece));
    if (word.ends_with('s')) word.pop_back();
    const auto* found = std::ranges::find(kWords, word);
    if (found == kWords.end()) return std::string(words);
    letters += kLetters[found - kWords.begin()];
  }
  return letters;
}

std::string advice_for_old_binding(std::string_view word) {
  const std::string lower = to_lower(trim(word));
  std::string_view rest = lower;
  std::string instance;
  if (const std::string_view first = rest.substr(0, rest.find(' '));
      first == "env" || first == "pe" || first == "set") {
    instance = fmt::format(",binstance={}", first);
    rest = trim(rest.substr(first.size()));
    if (rest.empty()) return "write " + instance.substr(1);
  }
  const std::vector<std::string_view> parts = split(rest, ':');
  const std::string_view form = parts.front();
  if (form != "linear" && form != "striding" && form != "explicit") return "";

  // Without a number, linear takes a core for each slot.
  int64_t cores = 1;
  if (form == "explicit") {
    cores = std::max<int64_t>(std::ssize(parts) - 1, 1);
  } else if (parts.size() > 1) {
    if (const Result<int64_t> amount = parse_integer(parts[1], 0, INT_MAX)) cores = *amount;
  }
  const bool strides = form == "striding" && !(parts.size() > 2 && parts[2] == "1");
  const bool names_cores = rest.find(',') != std::string_view::npos;
  return fmt::format(
      "write bamount={},bunit=core{}{}{}", cores, strides ? ",bstrategy=spread" : "", instance,
      names_cores ? ",allowed=LIST, where LIST has the CPU numbers of the cores that you mean"
                  : "");
}

}  // namespace bindd
