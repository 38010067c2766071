#include "agent/model/request_fields.h"

#include <algorithm>
#include <array>
#include <climits>

#include "agent/model/text.h"

namespace bindd {
namespace {

using Type = RequestField::Type;

// In the order of their enums.
constexpr std::array<std::string_view, 2> kTypes = {"slot", "host"};
constexpr std::array<std::string_view, 3> kStrategies = {"pack", "tight", "spread"};
constexpr std::array<std::string_view, 3> kInstances = {"set", "env", "pe"};
constexpr std::array<std::string_view, 4> kMemoryModes = {"none", "preferred", "interleave",
                                                          "local"};

// Grid Engine writes NONE for an option that is not set.
bool is_unset(std::string_view text) { return text.empty() || to_lower(text) == "none"; }

Error not_one_of(std::string_view text, std::string_view choices) {
  return invalid(concat(quote(text), " is not one of ", choices));
}

// Every letter of `text` is, in either case, among the spaced capitals of `choices`.
Result<> check_letters(std::string_view text, std::string_view choices) {
  const std::string known = to_lower(choices);
  const std::string lower = to_lower(text);
  for (size_t i = 0; i < text.size(); ++i) {
    if (lower[i] == ' ' || known.find(lower[i]) == std::string::npos) {
      return not_one_of(text.substr(i, 1), choices);
    }
  }
  return Done{};
}

template <auto kMember, const auto& kWords>
Result<> read_choice(std::string_view text, Request& request) {
  const auto* found = std::find(kWords.begin(), kWords.end(), to_lower(text));
  if (found == kWords.end()) {
    return not_one_of(text, join(std::vector<std::string>(kWords.begin(), kWords.end()), " "));
  }
  using Choice = std::remove_reference_t<decltype(request.*kMember)>;
  request.*kMember = static_cast<Choice>(found - kWords.begin());
  return Done{};
}

template <auto kMember, const auto& kWords>
std::string write_choice(const Request& request) {
  return std::string(kWords[static_cast<size_t>(request.*kMember)]);
}

template <auto kMember, int kLeast, int kMost>
Result<> read_count(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.*kMember, parse_integer(text, kLeast, kMost));
  return Done{};
}

template <auto kMember>
std::string write_plain(const Request& request) {
  return concat(request.*kMember);
}

template <auto kMember>
Result<> read_cpus(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.*kMember, CpuSet::parse(text));
  return Done{};
}

template <auto kMember>
std::string write_cpus(const Request& request) {
  return (request.*kMember).value_or(CpuSet()).to_string();
}

template <auto kMember>
Result<> read_edge(std::string_view text, Request& request) {
  if (is_unset(text)) return Done{};
  if (text.size() > 1) return invalid(concat(quote(text), " is not one letter of N S X Y C E"));
  BINDD_TRY(check_letters(text, "N S X Y C E"));
  request.*kMember = text[0];
  return Done{};
}

template <auto kMember>
std::string write_letter(const Request& request) {
  return request.*kMember == 0 ? "" : concat(request.*kMember);
}

Result<> read_unit(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.unit, parse_unit(text));
  return Done{};
}

Result<> read_filter(std::string_view text, Request& request) {
  if (is_unset(text)) return Done{};
  if (to_lower(text) == kFirstCore) {
    request.filter = kFirstCore;
    return Done{};
  }
  BINDD_TRY(check_letters(text, "N S X Y C E T"));
  request.filter = text;
  return Done{};
}

Result<> read_sort(std::string_view text, Request& request) {
  if (is_unset(text)) return Done{};
  BINDD_TRY(check_letters(text, "N S X Y C E"));
  const std::string lower = to_lower(text);
  for (size_t i = 0; i < lower.size(); ++i) {
    if (lower.find(lower[i]) < i) return invalid(concat(quote(text.substr(i, 1)), " comes twice"));
  }
  request.sort = text;
  return Done{};
}

Result<> read_strategy(std::string_view text, Request& request) {
  return read_choice<&Request::strategy, kStrategies>(to_lower(text) == "packed" ? "pack" : text,
                                                      request);
}

Result<> read_within(std::string_view text, Request& request) {
  if (is_unset(text)) return Done{};
  if (text.size() > 1 || !check_letters(text, "N S X Y")) return not_one_of(text, "N S X Y");
  request.within = static_cast<char>(to_lower(text)[0] - 'a' + 'A');
  return Done{};
}

Result<> read_near(std::string_view text, Request& request) {
  if (is_unset(text)) return Done{};
  for (const std::string_view piece : split(text, ',')) {
    const std::string name = to_lower(trim(piece));
    if (!check_job_id(name) || name.find_first_of(" ;=") != std::string::npos) {
      return invalid(
          concat(quote(piece), " is not a device such as gpu:0, mlx5_0 or 0000:c1:00.0"));
    }
    request.near.push_back(name);
  }
  return Done{};
}

Result<> read_prefer(std::string_view text, Request& request) {
  request.prefer_idle = to_lower(text) == "idle";
  if (request.prefer_idle || is_unset(text)) return Done{};
  return read_cpus<&Request::prefer>(text, request);
}

std::string write_prefer(const Request& request) {
  return request.prefer_idle ? "idle" : write_cpus<&Request::prefer>(request);
}

Result<> read_soft(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.soft, parse_boolean(text));
  return Done{};
}

Result<> read_policy(std::string_view text, Request& request) {
  if (!text.empty()) {
    BINDD_TRY(check_job_id(text));
  }
  request.policy = to_lower(text);
  return Done{};
}

Result<> read_parent(std::string_view text, Request& request) {
  BINDD_TRY(check_job_id(text));
  request.parent = text;
  return Done{};
}

Result<> read_walltime(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.walltime, parse_duration(text));
  return Done{};
}

// In seconds, exactly.
std::string write_walltime(const Request& request) {
  if (!request.walltime) return "";
  const Milliseconds length = *request.walltime;
  if (length % 1000 == 0) return concat(length / 1000);
  return concat(length / 1000, '.', concat(1000 + length % 1000).substr(1));
}

constexpr std::array kCodecs = std::to_array<FieldCodec>({
    {{"bunit", Type::kText, "UNIT", "T C Y X S N, or ET E EY EX ES EN for efficiency cores (C)"},
     read_unit,
     [](const Request& request) { return to_string(request.unit); }},
    {{"bamount", Type::kInteger, "N", "units for each slot; 0 binds nothing (1)"},
     read_count<&Request::amount, 0, INT_MAX>,
     write_plain<&Request::amount>},
    {{"btype", Type::kText, "slot|host", "count units for each slot, or once for all (slot)"},
     read_choice<&Request::per_host, kTypes>,
     write_choice<&Request::per_host, kTypes>},
    {{"slots", Type::kInteger, "N", "slots on this host (1)"},
     read_count<&Request::slots, 1, kMaxSlots>,
     write_plain<&Request::slots>},
    {{"bfilter", Type::kText, "STRING", "the host's string, with units to avoid in lowercase"},
     read_filter,
     write_plain<&Request::filter>},
    {{"bsort", Type::kText, "LETTERS", "of NSXYCE: least busy first, or most busy if lowercase"},
     read_sort,
     write_plain<&Request::sort>},
    {{"bstart", Type::kText, "LETTER", "start at the first free such unit, or used if lowercase"},
     read_edge<&Request::start>,
     write_letter<&Request::start>},
    {{"bstop", Type::kText, "LETTER", "stop at the next free such unit, or used if lowercase"},
     read_edge<&Request::stop>,
     write_letter<&Request::stop>},
    {{"bstrategy", Type::kText, "pack|tight|spread", "first fit, fewest domains, or most (pack)"},
     read_strategy,
     write_choice<&Request::strategy, kStrategies>},
    {{"binstance", Type::kText, "set|env|pe", "bind the job, or only tell it its CPUs (set)"},
     read_choice<&Request::instance, kInstances>,
     write_choice<&Request::instance, kInstances>},
    {{"bwithin", Type::kText, "N|S|X|Y", "keep each slot inside one such domain"},
     read_within,
     write_letter<&Request::within>},
    {{"bnear", Type::kText, "DEVICE,...", "use only CPUs local to these devices, or to auto"},
     read_near,
     [](const Request& request) { return join(request.near, ","); }},
    {{"bprefer", Type::kText, "CPULIST|idle", "try these CPUs first, or the idle L3 caches"},
     read_prefer,
     write_prefer},
    {{"bsoft", Type::kBoolean, "", "drop -bwithin, -bnear and the window if nothing fits"},
     read_soft,
     [](const Request& request) { return std::string(request.soft ? "true" : "false"); }},
    {{"bmem", Type::kText, "MODE", "none, preferred, interleave or local memory (none)"},
     read_choice<&Request::memory, kMemoryModes>,
     write_choice<&Request::memory, kMemoryModes>},
    {{"bpolicy", Type::kText, "NAME", "one of the site's named policies"},
     read_policy,
     write_plain<&Request::policy>},
    {{"parent", Type::kText, "ID", "draw from this binding's CPUs"},
     read_parent,
     write_plain<&Request::parent>},
    {{"allowed", Type::kText, "CPULIST", "use no other CPUs"},
     read_cpus<&Request::allowed>,
     write_cpus<&Request::allowed>},
    {{"walltime", Type::kText, "DURATION", "the job's time limit, to fit it before a reservation"},
     read_walltime,
     write_walltime},
});

}  // namespace

std::span<const FieldCodec> field_codecs() { return kCodecs; }

}  // namespace bindd
