#include "agent/model/request_fields.h"

#include <algorithm>
#include <array>
#include <climits>

#include "agent/base/text.h"
#include "agent/model/request_words.h"

namespace bindd {
namespace {

using Key = RequestKey;
using Type = RequestField::Type;

// Grid Engine writes NONE for an option that is not set.
bool is_unset(std::string_view text) { return text.empty() || to_lower(text) == "none"; }

Error not_one_of(std::string_view text, std::string_view choices) {
  return invalid(fmt::format("{} is not one of {}", quote(text), choices));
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

template <auto... kMembers>
constexpr FieldMembers kSets{
    [](const Request& from, Request& to) { ((to.*kMembers = from.*kMembers), ...); },
    [](const Request& one, const Request& other) {
      return ((one.*kMembers == other.*kMembers) && ...);
    }};

template <auto kMember>
Result<> read_choice(std::string_view text, Request& request) {
  using Choice = std::remove_reference_t<decltype(request.*kMember)>;
  BINDD_ASSIGN(request.*kMember, parse_enum<Choice>(text));
  return Done{};
}

template <auto kMember>
std::string write_choice(const Request& request) {
  return std::string(to_string(request.*kMember));
}

Result<> read_type(std::string_view text, Request& request) {
  request.per_host = to_lower(text) == "host";
  if (request.per_host || to_lower(text) == "slot") return Done{};
  return not_one_of(text, "slot host");
}

template <auto kMember, int kLeast, int kMost>
Result<> read_count(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.*kMember, parse_integer(text, kLeast, kMost));
  return Done{};
}

Result<> read_amount(std::string_view text, Request& request) {
  if (to_lower(text) != "all") return read_count<&Request::amount, 0, INT_MAX>(text, request);
  request.amount = kAll;
  return Done{};
}

std::string write_amount(const Request& request) {
  return request.amount == kAll ? "all" : fmt::to_string(request.amount);
}

Result<> read_cores(std::string_view text, Request& request) {
  request.either_kind = true;
  if (to_lower(text) == "share") text = "1/1";
  if (!text.starts_with("1/")) return read_amount(text, request);
  request.amount = kAll;
  return read_count<&Request::core_parts, 1, kMaxSlots>(text.substr(2), request);
}

std::string write_cores(const Request& request) {
  if (request.core_parts > 1) return fmt::format("1/{}", request.core_parts);
  return request.core_parts == 1 ? "share" : request.either_kind ? write_amount(request) : "";
}

Result<> read_gpus(std::string_view text, Request& request) {
  if (!read_choice<&Request::gpu_deal>(text, request))
    return read_count<&Request::gpus, 0, INT_MAX>(text, request);
  request.gpus = kAll;
  return Done{};
}

std::string write_gpus(const Request& request) {
  return request.gpus == kAll ? write_choice<&Request::gpu_deal>(request)
                              : fmt::to_string(request.gpus);
}

Result<> read_mem(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.mem_bytes, parse_size(text));
  return Done{};
}

template <auto kMember>
std::string write_plain(const Request& request) {
  return fmt::to_string(request.*kMember);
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
Result<> read_edge(std::string_view words, Request& request) {
  if (is_unset(words)) return Done{};
  const std::string text = letters_for(words);
  if (text.size() > 1) {
    return invalid(fmt::format(
        "{} is not numa, socket, l3, l2 or core, nor one letter of N S X Y C E", quote(words)));
  }
  BINDD_TRY(check_letters(text, "N S X Y C E"));
  request.*kMember = text[0];
  return Done{};
}

template <auto kMember>
std::string write_letter(const Request& request) {
  return request.*kMember == 0 ? "" : fmt::to_string(request.*kMember);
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

Result<> read_sort(std::string_view words, Request& request) {
  if (is_unset(words)) return Done{};
  const std::string text = letters_for(words);
  if (Result<> known = check_letters(text, "N S X Y C E"); !known) {
    if (text.size() < 3) return known;
    return invalid(fmt::format("{}, nor is {} a list of numa, socket, l3, l2 or core",
                               known.error().message, quote(words)));
  }
  const std::string lower = to_lower(text);
  for (size_t i = 0; i < lower.size(); ++i) {
    if (lower.find(lower[i]) < i)
      return invalid(fmt::format("{} comes twice", quote(text.substr(i, 1))));
  }
  request.sort = text;
  return Done{};
}

Result<> read_strategy(std::string_view text, Request& request) {
  const std::string word = to_lower(text);
  return read_choice<&Request::strategy>(word == "packed" || word == "none" ? "pack" : text,
                                         request);
}

Result<> read_within(std::string_view words, Request& request) {
  if (is_unset(words)) return Done{};
  const std::string text = letters_for(words);
  if (text.size() > 1 || !check_letters(text, "N S X Y")) {
    return not_one_of(words, "numa socket l3 l2, nor of N S X Y");
  }
  request.within = static_cast<char>(to_lower(text)[0] - 'a' + 'A');
  return Done{};
}

Result<> read_near(std::string_view text, Request& request) {
  if (is_unset(text)) return Done{};
  for (const std::string_view piece : split(text, ',')) {
    const std::string name = to_lower(trim(piece));
    if (!check_job_id(name) || name.find_first_of(" ;=") != std::string::npos) {
      return invalid(
          fmt::format("{} is not a device such as gpu:0, mlx5_0 or 0000:c1:00.0", quote(piece)));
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

template <auto kMember>
Result<> read_switch(std::string_view text, Request& request) {
  BINDD_ASSIGN(request.*kMember, parse_boolean(text));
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
  if (length % 1000 == 0) return fmt::to_string(length / 1000);
  return fmt::format("{}.{}", length / 1000, fmt::to_string(1000 + length % 1000).substr(1));
}

constexpr std::array kCodecs = std::to_array<FieldCodec>({
    {{Key::kUnit, "bunit", Type::kText, "UNIT", "thread, core, l2, l3, numa or socket (core)"},
     read_unit,
     [](const Request& request) { return to_string(request.unit); },
     kSets<&Request::unit>},
    {{Key::kAmount, "bamount", Type::kInteger, "N",
      "units for each slot, or all; 0 binds nothing (1)"},
     read_amount,
     write_amount,
     kSets<&Request::amount, &Request::core_parts>},
    {{Key::kCores, "cores", Type::kInteger, "N",
      "cores of either kind for each slot; all, share or 1/N"},
     read_cores,
     write_cores,
     kSets<&Request::amount, &Request::either_kind, &Request::core_parts>},
    {{Key::kGpus, "bgpus", Type::kInteger, "N",
      "GPUs for each slot, with CPUs near them; all, auto, cards or each (0)"},
     read_gpus,
     write_gpus,
     kSets<&Request::gpus, &Request::gpu_deal>},
    {{Key::kMem, "mem", Type::kText, "SIZE", "memory to hold and stay within, such as 8G (0)"},
     read_mem,
     [](const Request& request) { return format_size(request.mem_bytes); },
     kSets<&Request::mem_bytes>},
    {{Key::kType, "btype", Type::kText, "slot|host",
      "count the units for each slot, or once for the whole host (slot)"},
     read_type,
     [](const Request& request) { return std::string(request.per_host ? "host" : "slot"); },
     kSets<&Request::per_host>},
    {{Key::kSlots, "slots", Type::kInteger, "N",
      "the job's tasks on this host; each task gets its own units (1)"},
     read_count<&Request::slots, 1, kMaxSlots>,
     write_plain<&Request::slots>,
     kSets<&Request::slots>},
    {{Key::kFilter, "bfilter", Type::kText, "STRING",
      "the host's string, with units to avoid in lowercase"},
     read_filter,
     write_plain<&Request::filter>,
     kSets<&Request::filter>},
    {{Key::kSort, "bsort", Type::kText, "UNIT,...",
      "try the least busy units of these kinds first; a lowercase letter means the busiest"},
     read_sort,
     write_plain<&Request::sort>,
     kSets<&Request::sort>},
    {{Key::kStart, "bstart", Type::kText, "UNIT",
      "start at the first idle unit of this kind; a lowercase letter means a used unit"},
     read_edge<&Request::start>,
     write_letter<&Request::start>,
     kSets<&Request::start>},
    {{Key::kStop, "bstop", Type::kText, "UNIT",
      "stop at the next idle unit of this kind; a lowercase letter means a used unit"},
     read_edge<&Request::stop>,
     write_letter<&Request::stop>,
     kSets<&Request::stop>},
    {{Key::kStrategy, "bstrategy", Type::kText, "pack|tight|spread",
      "take the first free units, units close together, or units far apart (pack)"},
     read_strategy,
     write_choice<&Request::strategy>,
     kSets<&Request::strategy>},
    {{Key::kInstance, "binstance", Type::kText, "set|env|pe",
      "bind the job, or only tell it its CPUs (set)"},
     read_choice<&Request::instance>,
     write_choice<&Request::instance>,
     kSets<&Request::instance>},
    {{Key::kWithin, "bwithin", Type::kText, "l2|l3|numa|socket",
      "keep each slot inside one unit of this kind"},
     read_within,
     write_letter<&Request::within>,
     kSets<&Request::within>},
    {{Key::kNear, "bnear", Type::kText, "DEVICE,...",
      "use only CPUs local to these devices; auto means the job's GPUs"},
     read_near,
     [](const Request& request) { return join(request.near, ","); },
     kSets<&Request::near>},
    {{Key::kPrefer, "bprefer", Type::kText, "CPULIST|idle",
      "try these CPUs first, or the idle L3 caches"},
     read_prefer,
     write_prefer,
     kSets<&Request::prefer, &Request::prefer_idle>},
    {{Key::kSoft, "bsoft", Type::kBoolean, "",
      "drop -bwithin, -bnear and the window if nothing fits"},
     read_switch<&Request::soft>,
     [](const Request& request) { return std::string(request.soft ? "true" : "false"); },
     kSets<&Request::soft>},
    {{Key::kShield, "bshield", Type::kBoolean, "", "move every other process off the job's CPUs"},
     read_switch<&Request::shield>,
     [](const Request& request) { return std::string(request.shield ? "true" : "false"); },
     kSets<&Request::shield>},
    {{Key::kMemory, "bmem", Type::kText, "MODE",
      "none, preferred, interleave, local or hbm (none)"},
     read_choice<&Request::memory>,
     write_choice<&Request::memory>,
     kSets<&Request::memory>},
    {{Key::kPolicy, "bpolicy", Type::kText, "NAME", "one of the site's named policies"},
     read_policy,
     write_plain<&Request::policy>,
     kSets<&Request::policy>},
    {{Key::kParent, "parent", Type::kText, "ID", "draw from this binding's CPUs"},
     read_parent,
     write_plain<&Request::parent>,
     kSets<&Request::parent>},
    {{Key::kAllowed, "allowed", Type::kText, "CPULIST", "use only these CPUs"},
     read_cpus<&Request::allowed>,
     write_cpus<&Request::allowed>,
     kSets<&Request::allowed>},
    {{Key::kWalltime, "walltime", Type::kText, "DURATION",
      "the job's time limit, to fit it before a reservation"},
     read_walltime,
     write_walltime,
     kSets<&Request::walltime>},
});

static_assert(std::ranges::all_of(kCodecs, [](const FieldCodec& codec) {
  return &codec == &kCodecs.at(static_cast<size_t>(codec.field.key));
}));

}  // namespace

std::span<const FieldCodec> field_codecs() { return kCodecs; }

}  // namespace bindd
