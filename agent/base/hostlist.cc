#include "agent/base/hostlist.h"

#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kLongestHostlist = 1 << 20;
constexpr size_t kLongestName = 255;  // which also bounds the recursion

// Numbers are as wide as the first of their range: "08-10" is 08, 09 and 10.
Result<> expand_name(const std::string& done, std::string_view rest,
                     std::vector<std::string>& names) {
  const size_t open = rest.find('[');
  if (open == std::string_view::npos) {
    if (names.size() == kLongestHostlist) return invalid("the list has too many names");
    names.push_back(done + std::string(rest));
    return Done{};
  }
  if (done.size() > kLongestName) return invalid("a name is too long");
  const size_t close = rest.find(']', open);
  if (close == std::string_view::npos) return invalid("a [ is not closed");
  for (const std::string_view range : split(rest.substr(open + 1, close - open - 1), ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    BINDD_ASSIGN(const int64_t first, parse_integer(ends.front(), 0, INT32_MAX));
    BINDD_ASSIGN(const int64_t last, parse_integer(ends.back(), first, INT32_MAX));
    for (int64_t number = first; number <= last; ++number) {
      BINDD_TRY(
          expand_name(fmt::format("{}{}{:0{}}", done, rest.substr(0, open), number, ends[0].size()),
                      rest.substr(close + 1), names));
    }
  }
  return Done{};
}

}  // namespace

Result<std::vector<std::string>> expand_hostlist(std::string_view list) {
  if (list.find('=') != list.npos)
    return invalid(fmt::format("{} is not a list of names", quote(list)));
  std::vector<std::string> names;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t at = 0; at <= list.size(); ++at) {
    if (at < list.size()) {
      if (list[at] == '[' || list[at] == ']') in_brackets = list[at] == '[';
      if (in_brackets || (list[at] != ',' && list[at] != ' ')) continue;
    }
    if (at > start)
      BINDD_TRY(expand_name("", list.substr(start, at - start), names).context(quote(list)));
    start = at + 1;
  }
  return names;
}

}  // namespace bindd
