#include "agent/model/request.h"

#include <algorithm>
#include <array>

#include "agent/model/request_fields.h"
#include "agent/model/text.h"

namespace bindd {
namespace {

constexpr std::string_view kLevels = "TCYXSN";
constexpr std::string_view kOneWord = "binding";

const FieldCodec* find_codec(std::string_view name) {
  for (const FieldCodec& codec : field_codecs()) {
    if (codec.field.name == name) return &codec;
  }
  return nullptr;
}

std::string clean_name(std::string_view name) {
  name = trim(name);
  name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));
  return to_lower(name);
}

Error unknown_field(std::string_view name) {
  std::vector<std::string_view> names;
  for (const RequestField& field : request_fields()) names.push_back(field.name);
  return invalid(
      concat(quote(name), " is not a request option; did you mean ", nearest(name, names), '?'));
}

// The pieces of a one-word form. In "bamount = 2" the blanks part nothing.
std::vector<std::string> split_pieces(std::string_view word) {
  std::vector<std::string> pieces;
  while (!word.empty()) {
    const size_t end = std::min(word.find_first_of(",; \t\r\n"), word.size());
    const std::string_view piece = trim(word.substr(0, end));
    word.remove_prefix(std::min(end + 1, word.size()));
    if (piece.starts_with('=') && !pieces.empty()) {
      pieces.back() += piece;
    } else if (!piece.empty()) {
      pieces.emplace_back(piece);
    }
  }
  return pieces;
}

struct Pair {
  std::string name;
  std::string value;
};

Result<std::vector<Pair>> split_pairs(std::string_view word) {
  word = trim(word);
  // Some schedulers hand over the quotes that the user typed.
  if (word.size() >= 2 && (word[0] == '\'' || word[0] == '"') && word.back() == word[0]) {
    word = word.substr(1, word.size() - 2);
  }
  std::vector<Pair> pairs;
  for (const std::string& piece : split_pieces(word)) {
    if (const size_t equals = piece.find('='); equals != std::string::npos) {
      pairs.push_back({clean_name(piece.substr(0, equals)), piece.substr(equals + 1)});
    } else if (clean_name(piece) == "bsoft") {
      pairs.push_back({"bsoft", "true"});
    } else if (pairs.empty()) {
      return invalid(concat("-binding: ", quote(piece), " is not NAME=VALUE, as in bamount=2"));
    } else {
      pairs.back().value += pairs.back().value.empty() ? piece : ',' + piece;
    }
  }
  return pairs;
}

Result<> set_field(RequestText::Values& values, std::string_view name, std::string_view value) {
  const FieldCodec* codec = find_codec(name);
  if (codec == nullptr) return unknown_field(name);
  // An id is opaque, so its blanks count.
  if (name != "parent") value = trim(value);
  Request scratch;
  if (const auto read = codec->read(value, scratch); !read) {
    return invalid(concat('-', name, ": ", read.error().message));
  }
  const std::string clean = codec->write(scratch);
  const std::string& kept = values.emplace(name, clean).first->second;
  if (kept == clean) return Done{};
  return invalid(concat('-', name, ": given twice, as ", quote(kept), " and as ", quote(clean)));
}

std::string one_word(const RequestText::Values& values) {
  std::string word;
  for (const auto& [name, value] : values)
    word += concat(word.empty() ? "" : ",", name, '=', value);
  return word;
}

}  // namespace

std::span<const Unit> all_units() {
  static constexpr auto kUnits = [] {
    std::array<Unit, 2 * kLevels.size()> units;
    for (size_t i = 0; i < units.size(); ++i) {
      units[i] = {kLevels[i % kLevels.size()], static_cast<CoreKind>(i / kLevels.size())};
    }
    return units;
  }();
  return kUnits;
}

std::string to_string(Unit unit) {
  if (unit.kind == CoreKind::kPower) return concat(unit.level);
  return unit.level == 'C' ? "E" : concat('E', unit.level);
}

Result<Unit> parse_unit(std::string_view text) {
  std::string word = to_lower(trim(text));
  if (word == "e") word = "ec";
  if (word.size() == 1) word.insert(0, 1, 'c');
  const size_t level = word.size() == 2 ? to_lower(kLevels).find(word[1]) : std::string::npos;
  if (level == std::string::npos || (word[0] != 'c' && word[0] != 'e')) {
    return invalid(concat(quote(text), " is not one of T C Y X S N ET E EY EX ES EN"));
  }
  return Unit{kLevels[level], word[0] == 'c' ? CoreKind::kPower : CoreKind::kEfficiency};
}

std::span<const RequestField> request_fields() {
  static const std::vector<RequestField> fields = [] {
    std::vector<RequestField> all;
    for (const FieldCodec& codec : field_codecs()) all.push_back(codec.field);
    return all;
  }();
  return fields;
}

const RequestField* find_request_field(std::string_view name) {
  const FieldCodec* codec = find_codec(name);
  return codec == nullptr ? nullptr : &codec->field;
}

Result<> RequestText::set(std::string_view name, std::string_view value) {
  const std::string field = clean_name(name);
  if (field != kOneWord) return set_field(values_, field, value);
  BINDD_ASSIGN(const auto pairs, split_pairs(value));
  Values values = values_;
  for (const Pair& pair : pairs) {
    BINDD_TRY(set_field(values, pair.name, pair.value));
  }
  values_ = std::move(values);
  return Done{};
}

void RequestText::erase(std::string_view name) {
  if (const auto found = values_.find(name); found != values_.end()) values_.erase(found);
}

void RequestText::fill_gaps_from(const RequestText& defaults) {
  values_.insert(defaults.values_.begin(), defaults.values_.end());
}

void RequestText::override_with(const RequestText& overrides) {
  for (const auto& [name, value] : overrides.values_) values_[name] = value;
}

std::string RequestText::to_string() const { return one_word(values_); }

Result<Request> RequestText::parse() const {
  Request request;
  for (const auto& [name, value] : values_) {
    BINDD_TRY(find_codec(name)->read(value, request));
  }
  if (request.memory == MemoryMode::kLocal && request.instance != Instance::kSet) {
    return invalid(concat("-bmem local contradicts -binstance ", values_.at("binstance"),
                          ": the one fences the job, and the other leaves it unbound"));
  }
  return request;
}

std::string binding_word(const Request& request) {
  constexpr std::array<std::string_view, 5> kAlways = {"bamount", "binstance", "bstrategy", "btype",
                                                       "bunit"};
  static const Request defaults;
  RequestText::Values values;
  for (const FieldCodec& codec : field_codecs()) {
    const std::string_view name = codec.field.name;
    if (!name.starts_with('b')) continue;
    std::string value = codec.write(request);
    if (std::binary_search(kAlways.begin(), kAlways.end(), name) ||
        value != codec.write(defaults)) {
      values.emplace(name, std::move(value));
    }
  }
  return one_word(values);
}

}  // namespace bindd
