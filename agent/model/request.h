// What a job asks for. One table of fields feeds the flags, the JSON, the one-word form and the
// help. RequestText holds only the fields that were given, so that site policy can fill gaps;
// Request is the complete, parsed form that placement reads.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "agent/model/cpu_set.h"
#include "agent/model/result.h"
#include "agent/model/time_text.h"

namespace bindd {

inline constexpr int kMaxSlots = 65536;
// The filter that masks the first core of any host.
inline constexpr std::string_view kFirstCore = "first_core";

enum class CoreKind { kPower, kEfficiency };
enum class Strategy { kPack, kTight, kSpread };
enum class Instance { kSet, kEnv, kPe };
enum class MemoryMode { kNone, kPreferred, kInterleave, kLocal };

struct Unit {
  char level = 'C';  // T C Y X S N, where C is a core of either kind
  CoreKind kind = CoreKind::kPower;

  bool operator==(const Unit&) const = default;
};
Result<Unit> parse_unit(std::string_view text);
std::string to_string(Unit unit);
// T C Y X S N ET E EY EX ES EN
std::span<const Unit> all_units();

struct Request {
  Unit unit;
  int amount = 1;
  int slots = 1;
  bool per_host = false;  // -btype host
  std::string filter;
  std::string sort;
  char start = 0;
  char stop = 0;
  Strategy strategy = Strategy::kPack;
  Instance instance = Instance::kSet;
  char within = 0;
  std::vector<std::string> near;  // an "auto" that nobody replaced asks nothing
  std::optional<CpuSet> prefer;
  bool prefer_idle = false;  // -bprefer idle
  bool soft = false;
  MemoryMode memory = MemoryMode::kNone;
  std::string policy;
  std::string parent;
  std::optional<CpuSet> allowed;
  std::optional<Milliseconds> walltime;

  bool operator==(const Request&) const = default;
};

struct RequestField {
  enum class Type { kText, kInteger, kBoolean };  // in JSON

  std::string_view name;  // "bunit"
  Type type;
  std::string_view value_name;  // "UNIT"
  std::string_view help;
};
// Every field but `binding`, the one-word form of them all.
std::span<const RequestField> request_fields();
const RequestField* find_request_field(std::string_view name);

class RequestText {
 public:
  using Values = std::map<std::string, std::string, std::less<>>;

  // Checks the value and keeps its clean form. An error reads "-bsort: 'Q' is not one of ...".
  // The name "binding" takes the one-word form. Giving a field two different values is an error.
  Result<> set(std::string_view name, std::string_view value);
  void erase(std::string_view name);
  void fill_gaps_from(const RequestText& defaults);
  void override_with(const RequestText& overrides);

  const Values& values() const { return values_; }
  bool empty() const { return values_.empty(); }
  bool operator==(const RequestText&) const = default;
  // The one-word form of the fields that were given, sorted by name.
  std::string to_string() const;
  // Fails only for fields that contradict each other.
  Result<Request> parse() const;

 private:
  Values values_;
};

// An answer's "binding": "bamount=2,binstance=set,bstrategy=pack,btype=slot,bunit=C", and every
// other b-field that is not at its default, sorted by name.
std::string binding_word(const Request& request);

}  // namespace bindd
