#include "plugins/slurm/srun_line.h"

#include <algorithm>
#include <optional>
#include <span>

#include "agent/base/text.h"

namespace bindd::slurm {
namespace {

// Finds `option`, or an abbreviation of at least `shortest` characters. Gives what follows it.
std::optional<std::string_view> find_option(std::span<const std::string> words,
                                            std::string_view option, size_t shortest) {
  for (size_t at = 0; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const std::string_view name = word.substr(0, word.find('='));
    if (name.size() < shortest || !option.starts_with(name)) continue;
    if (name != word) return word.substr(name.size() + 1);
    return at + 1 < words.size() ? std::string_view(words[at + 1]) : "";
  }
  return std::nullopt;
}

// "0,2-3", which may stand in brackets.
CpuSet parse_groups(std::string_view list) {
  if (list.starts_with('[') && list.ends_with(']')) list = list.substr(1, list.size() - 2);
  const Result<CpuSet> groups = CpuSet::parse(list);
  return groups ? *groups : CpuSet();
}

}  // namespace

SrunLine::SrunLine(std::string_view line) : stretches_(1) {
  for (const std::string_view word : split(line, '\0')) {
    if (word == ":") stretches_.emplace_back();
    stretches_.back().emplace_back(word);
  }
}

bool SrunLine::may_name_units() const {
  return std::ranges::any_of(stretches_, [](const std::vector<std::string>& words) {
    return find_option(words, "--bunit", 5) || find_option(words, "--bamount", 4) ||
           find_option(words, "--btype", 4) || find_option(words, "--binding", 5);
  });
}

SrunPart SrunLine::next(size_t option_end) {
  const bool begins = groups_left_.empty();
  if (begins) begun_ = std::min(begun_ + 1, stretches_.size());
  const std::span<const std::string> words = stretches_[begun_ - 1];
  const auto options = words.first(std::min(option_end, words.size()));
  if (begins) groups_left_ = parse_groups(find_option(options, "--het-group", 5).value_or(""));
  const int group = groups_left_.empty() ? static_cast<int>(begun_) - 1 : groups_left_.first();
  groups_left_.erase(group);
  overlaps_ = overlaps_ || find_option(options, "--overlap", 7) ||
              find_option(options, "--external-launcher", 7);
  return {.het_group = group,
          .overlaps = overlaps_,
          .has_cpu_bind =
              find_option(options, "--cpu-bind", 7) || find_option(options, "--cpu_bind", 6)};
}

}  // namespace bindd::slurm
