#include "agent/model/request.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "agent/base/text.h"
#include "agent/model/request_fields.h"
#include "agent/model/request_words.h"

namespace bindd {
namespace {

constexpr std::string_view kLevels = "TCYXSN";
constexpr std::string_view kOneWord = "binding";
constexpr std::string_view kSizeUnits = "KMGTP";
constexpr int64_t kMebibyte = int64_t{1} << 20;
// The sum of a user's 4,096 largest bindings does not overflow.
constexpr int64_t kLargestSize = int64_t{1} << 50;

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
  const std::string_view meant = nearest(name, names);
  return invalid(fmt::format(
      "{} is not a request option; {}", quote(name),
      meant.empty() ? "'man bindd-request' lists them" : fmt::format("did you mean {}?", meant)));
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
    } else if (clean_name(piece) == "bshield") {
      pairs.push_back({"bshield", "true"});
    } else if (pairs.empty()) {
      const std::string advice = advice_for_old_binding(word);
      return invalid(
          advice.empty()
              ? fmt::format("-binding: {} is not NAME=VALUE, as in cores=2", quote(piece))
              : fmt::format("-binding: {} is Grid Engine's old form, not NAME=VALUE; {}",
                            quote(word), advice));
    } else {
      pairs.back().value += pairs.back().value.empty() ? piece : ',' + piece;
    }
  }
  return pairs;
}

const FieldCodec& codec_of(RequestKey key) { return field_codecs()[static_cast<size_t>(key)]; }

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
  if (unit.kind == CoreKind::kPower) return fmt::to_string(unit.level);
  return unit.level == 'C' ? "E" : fmt::format("E{}", unit.level);
}

Result<Unit> parse_unit(std::string_view text) {
  std::string word = to_lower(letters_for(trim(text)));
  if (word == "e") word = "ec";
  if (word.size() == 1) word.insert(0, 1, 'c');
  const size_t level = word.size() == 2 ? to_lower(kLevels).find(word[1]) : std::string::npos;
  if (level == std::string::npos || (word[0] != 'c' && word[0] != 'e')) {
    return invalid(fmt::format(
        "{} is not one of thread core l2 l3 numa socket, nor of T C Y X S N ET E EY EX ES EN",
        quote(text)));
  }
  return Unit{kLevels[level], word[0] == 'c' ? CoreKind::kPower : CoreKind::kEfficiency};
}

Result<int64_t> parse_size(std::string_view text) {
  const std::string word = to_lower(trim(text));
  if (word == "0") return 0;
  const char* const end =
      word.data() + std::min(word.find_first_not_of("0123456789."), word.size());
  double number = 0;
  const auto read = std::from_chars(word.data(), end, number);
  const std::string_view unit = trim(end);
  const size_t power = unit.empty() ? std::string::npos : to_lower(kSizeUnits).find(unit.front());
  if (read.ec != std::errc() || read.ptr != end || power == std::string::npos ||
      (unit.size() > 1 && unit.substr(1) != "b" && unit.substr(1) != "i" &&
       unit.substr(1) != "ib")) {
    return invalid(fmt::format("{} is not a size with a unit, such as 8G or 512M", quote(text)));
  }
  const double bytes = std::ldexp(number, 10 * static_cast<int>(power + 1));
  if (bytes > kLargestSize) {
    return invalid(
        fmt::format("{} is more than the limit of {}", quote(text), format_size(kLargestSize)));
  }
  return static_cast<int64_t>(std::ceil(bytes / kMebibyte)) * kMebibyte;
}

std::string format_size(int64_t bytes) {
  int64_t count = bytes / kMebibyte;
  if (count == 0) return "0";
  size_t unit = kSizeUnits.find('M');
  for (; count % 1024 == 0 && unit + 1 < kSizeUnits.size(); ++unit) count /= 1024;
  return fmt::format("{}{}", count, kSizeUnits[unit]);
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

Result<> PartialRequest::set_field(std::string_view name, std::string_view text) {
  const FieldCodec* codec = find_codec(name);
  if (codec == nullptr) return unknown_field(name);
  const RequestKey key = codec->field.key;
  Request read;
  // An id is opaque, so its blanks count.
  if (const Result<> done = codec->read(key == RequestKey::kParent ? text : trim(text), read);
      !done) {
    return invalid(fmt::format("-{}: {}", name, done.error().message));
  }
  if (has(key) && codec->write(request_) != codec->write(read)) {
    return invalid(fmt::format("-{}: given twice, as {} and as {}", name,
                               quote(codec->write(request_)), quote(codec->write(read))));
  }
  const bool counts_units = key == RequestKey::kUnit || key == RequestKey::kAmount;
  if (read.either_kind ? has(RequestKey::kUnit) || has(RequestKey::kAmount)
                       : counts_units && request_.either_kind) {
    return invalid(
        "-cores contradicts -bunit and -bamount: -cores sets both the unit and the amount");
  }
  codec->members.copy(read, give(key));
  return Done{};
}

Result<> PartialRequest::set(std::string_view name, std::string_view text) {
  const std::string field = clean_name(name);
  if (field != kOneWord) return set_field(field, text);
  BINDD_ASSIGN(const auto pairs, split_pairs(text));
  PartialRequest changed = *this;
  for (const Pair& pair : pairs) BINDD_TRY(changed.set_field(pair.name, pair.value));
  *this = std::move(changed);
  return Done{};
}

void PartialRequest::erase(RequestKey key) {
  codec_of(key).members.copy({}, request_);
  given_ &= ~bit_of(key);
}

void PartialRequest::fill_gaps_from(const PartialRequest& defaults) {
  if (!defaults.empty()) override_with(std::exchange(*this, defaults));
}

void PartialRequest::override_with(const PartialRequest& overrides) {
  if (overrides->either_kind) {
    erase(RequestKey::kUnit);
    erase(RequestKey::kAmount);
  } else if (request_.either_kind &&
             (overrides.has(RequestKey::kUnit) || overrides.has(RequestKey::kAmount))) {
    given_ &= ~bit_of(RequestKey::kCores);
    give(RequestKey::kAmount).either_kind = false;
    request_.core_parts = 0;
  }
  for (const FieldCodec& codec : field_codecs()) {
    if (overrides.has(codec.field.key))
      codec.members.copy(overrides.request_, give(codec.field.key));
  }
}

PartialRequest PartialRequest::at_most() const {
  PartialRequest most = *this;
  most.request_.core_parts = 0;
  most.request_.gpu_deal = GpuDeal::kAll;
  return most;
}

Result<Request> PartialRequest::checked() const {
  if (request_.memory == MemoryMode::kLocal && request_.instance != Instance::kSet) {
    return invalid(
        fmt::format("-bmem local contradicts -binstance {}: -bmem local confines the job, and that "
                    "-binstance leaves the job unbound",
                    text(RequestKey::kInstance)));
  }
  if (request_.shield && request_.instance != Instance::kSet) {
    return invalid(
        fmt::format("-bshield contradicts -binstance {}: only a bound job can enter its shield",
                    text(RequestKey::kInstance)));
  }
  return request_;
}

std::string PartialRequest::text(RequestKey key) const { return codec_of(key).write(request_); }

PartialRequest::Texts PartialRequest::texts() const {
  Texts texts;
  for (const FieldCodec& codec : field_codecs()) {
    if (has(codec.field.key)) texts.emplace(codec.field.name, codec.write(request_));
  }
  return texts;
}

std::string PartialRequest::to_string() const {
  std::string word;
  for (const auto& [name, value] : texts())
    word += fmt::format("{}{}={}", word.empty() ? "" : ",", name, value);
  return word;
}

std::string binding_word(const Request& request) {
  struct Shown {
    const FieldCodec* codec;
    std::optional<std::string> unless;  // its default, if that is left out
  };
  static const std::vector<Shown> fields = [] {
    constexpr std::array kAlways = {RequestKey::kAmount, RequestKey::kInstance,
                                    RequestKey::kStrategy, RequestKey::kType, RequestKey::kUnit};
    std::vector<Shown> shown;
    for (const FieldCodec& codec : field_codecs()) {
      if (std::ranges::count(kAlways, codec.field.key) > 0) {
        shown.push_back({&codec});
      } else if (codec.field.name.starts_with('b') || codec.field.key == RequestKey::kCores ||
                 codec.field.key == RequestKey::kMem) {
        shown.push_back({&codec, codec.write({})});
      }
    }
    std::ranges::sort(shown, {}, [](const Shown& each) { return each.codec->field.name; });
    return shown;
  }();

  static const Request plain;
  std::string word;
  word.reserve(128);
  for (const auto& [codec, unless] : fields) {
    const RequestKey key = codec->field.key;
    if (request.either_kind && (key == RequestKey::kUnit || key == RequestKey::kAmount)) continue;
    if (unless && codec->members.are_equal(request, plain)) continue;
    if (const std::string value = codec->write(request); value != unless)
      (((word += codec->field.name) += '=') += value) += ',';
  }
  word.pop_back();
  return word;
}

}  // namespace bindd
