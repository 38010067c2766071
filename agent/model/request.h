// What a job asks for. One table of fields feeds the flags, the JSON, the one-word form and the
// help. A Request is complete; a PartialRequest also knows which fields were given, so that site
// policy can fill the gaps.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/base/enum_names.h"
#include "agent/base/result.h"
#include "agent/base/time_text.h"
#include "agent/model/cpu_set.h"

namespace bindd {

inline constexpr int kMaxSlots = 65536;
// As a number of units or of GPUs, this means as many as are available.
inline constexpr int kAll = -1;
// The filter that masks the first core of any host.
inline constexpr std::string_view kFirstCore = "first_core";

enum class CoreKind { kPower, kEfficiency };
enum class Strategy { kPack, kTight, kSpread };
enum class Instance { kSet, kEnv, kPe };
enum class MemoryMode { kNone, kPreferred, kInterleave, kLocal, kHbm };
// The words of -bgpus. Each word but `all` gives every slot its own GPU if the pool has that many,
// and the request is busy until that many are free. kCards keeps a card's partitions together, and
// kEach takes only one GPU for each slot.
enum class GpuDeal { kAll, kAuto, kCards, kEach };

constexpr auto names_of(GpuDeal) {
  return std::to_array<std::string_view>({"all", "auto", "cards", "each"});
}
constexpr auto names_of(Strategy) {
  return std::to_array<std::string_view>({"pack", "tight", "spread"});
}
constexpr auto names_of(Instance) { return std::to_array<std::string_view>({"set", "env", "pe"}); }
constexpr auto names_of(MemoryMode) {
  return std::to_array<std::string_view>({"none", "preferred", "interleave", "local", "hbm"});
}

struct Unit {
  char level = 'C';  // T C Y X S N, where C is a core of either kind
  CoreKind kind = CoreKind::kPower;

  bool operator==(const Unit&) const = default;
};
Result<Unit> parse_unit(std::string_view text);
std::string to_string(Unit unit);
// T C Y X S N ET E EY EX ES EN
std::span<const Unit> all_units();

// The bytes of "8G", "512M" or "1.5 GiB", rounded up to whole mebibytes. Every unit is a power of
// 1024. Only 0 may lack a unit, since Slurm would read a bare number as MiB and Docker as bytes.
Result<int64_t> parse_size(std::string_view text);
// "8G" or "1536M", which parse_size() reads back.
std::string format_size(int64_t bytes);

struct Request {
  Unit unit;
  int amount = 1;            // or kAll
  bool either_kind = false;  // -cores: cores, or their threads, with power cores first
  int core_parts = 0;        // with kAll: 1 for -cores share, and N for -cores 1/N
  int gpus = 0;              // or kAll
  GpuDeal gpu_deal = GpuDeal::kAll;
  int slots = 1;
  bool per_host = false;  // -btype host
  std::string filter;
  std::string sort;
  char start = 0;
  char stop = 0;
  Strategy strategy = Strategy::kPack;
  Instance instance = Instance::kSet;
  char within = 0;
  std::vector<std::string> near;  // An "auto" that no GPUs replaced has no effect.
  std::optional<CpuSet> prefer;
  bool prefer_idle = false;  // -bprefer idle
  bool soft = false;
  bool shield = false;
  MemoryMode memory = MemoryMode::kNone;
  int64_t mem_bytes = 0;  // -mem, for all slots together
  std::string policy;
  std::string parent;
  std::optional<CpuSet> allowed;
  std::optional<Milliseconds> walltime;

  bool operator==(const Request&) const = default;
};

// The fields, in the order of their table.
enum class RequestKey {
  kUnit,
  kAmount,
  kCores,
  kGpus,
  kMem,
  kType,
  kSlots,
  kFilter,
  kSort,
  kStart,
  kStop,
  kStrategy,
  kInstance,
  kWithin,
  kNear,
  kPrefer,
  kSoft,
  kShield,
  kMemory,
  kPolicy,
  kParent,
  kAllowed,
  kWalltime,
};

struct RequestField {
  // the JSON type; a word such as "all" is still text
  enum class Type { kText, kInteger, kBoolean };

  RequestKey key;
  std::string_view name;  // "bunit"
  Type type;
  std::string_view value_name;  // "UNIT"
  std::string_view help;
};
// Every field except `binding`, which is the one-word form of the others.
std::span<const RequestField> request_fields();
const RequestField* find_request_field(std::string_view name);

class PartialRequest {
 public:
  using Texts = std::map<std::string, std::string, std::less<>>;

  PartialRequest() = default;
  // Every field counts as given.
  explicit PartialRequest(Request whole)
      : given_(2 * bit_of(RequestKey::kWalltime) - 1), request_(std::move(whole)) {}

  // Reads a field as people type it. An error reads "-bsort: 'Q' is not one of ...". The name
  // "binding" takes the one-word form. Giving a field two different values is an error.
  Result<> set(std::string_view name, std::string_view text);
  // Sets a field without parsing text:  request.give(RequestKey::kSlots).slots = 4;
  Request& give(RequestKey key) {
    given_ |= bit_of(key);
    return request_;
  }
  void erase(RequestKey key);
  void fill_gaps_from(const PartialRequest& defaults);
  // -cores stands for a unit and an amount together. So -cores overrides both -bunit and -bamount,
  // and each of those two flags overrides its own half of -cores.
  void override_with(const PartialRequest& overrides);

  // The request as a verifier sees it: each word for a part of the pool is replaced by "all".
  PartialRequest at_most() const;

  bool has(RequestKey key) const { return (given_ & bit_of(key)) != 0; }
  bool empty() const { return given_ == 0; }
  bool operator==(const PartialRequest&) const = default;

  // The request, with defaults for the fields that were not given.
  const Request& operator*() const { return request_; }
  const Request* operator->() const { return &request_; }
  // Like operator*, but fails if the fields contradict each other.
  Result<Request> checked() const;

  // A field's clean text, which set() reads back.
  std::string text(RequestKey key) const;
  // The clean text of each field that was given, by the field's name.
  Texts texts() const;
  // The given fields in the one-word form.
  std::string to_string() const;

 private:
  static constexpr uint32_t bit_of(RequestKey key) { return 1U << static_cast<int>(key); }

  Result<> set_field(std::string_view name, std::string_view text);

  uint32_t given_ = 0;
  Request request_;
};

// An answer's "binding": "bamount=2,binstance=set,bstrategy=pack,btype=slot,bunit=C", and every
// other b-field, cores or mem that is not at its default, sorted by name.
std::string binding_word(const Request& request);

}  // namespace bindd
