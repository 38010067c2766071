#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <boost/json/basic_parser_impl.hpp>
#include <optional>

#include "agent/api/json.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kDeepest = 32;

// Builds a value as Boost's own parser does, but stops at an object that repeats a key.
class Builder {
 public:
  using Code = boost::system::error_code;
  using Text = json::string_view;

  static constexpr size_t max_object_size = json::object::max_size();
  static constexpr size_t max_array_size = json::array::max_size();
  static constexpr size_t max_key_size = json::string::max_size();
  static constexpr size_t max_string_size = json::string::max_size();

  json::value release() { return std::move(root_); }
  const std::optional<std::string>& repeated_key() const { return repeated_key_; }

  bool on_document_begin(Code&) { return true; }
  bool on_document_end(Code&) { return true; }
  bool on_array_begin(Code&) {
    open_.emplace_back(&next())->emplace_array();
    return true;
  }
  bool on_array_end(size_t, Code&) { return open_.pop_back(), true; }
  bool on_object_begin(Code&) {
    open_.emplace_back(&next())->emplace_object().reserve(kUsualKeys);
    return true;
  }
  bool on_object_end(size_t, Code&) { return open_.pop_back(), true; }
  bool on_string_part(Text part, size_t, Code&) { return begun_.append(part), true; }
  bool on_string(Text part, size_t, Code&) {
    next().emplace_string() = completed(part);
    return begun_.clear(), true;
  }
  bool on_number_part(Text, Code&) { return true; }
  bool on_int64(int64_t number, Text, Code&) { return next() = number, true; }
  bool on_uint64(uint64_t number, Text, Code&) { return next() = number, true; }
  bool on_double(double number, Text, Code&) { return next() = number, true; }
  bool on_bool(bool flag, Code&) { return next() = flag, true; }
  bool on_null(Code&) { return next(), true; }
  bool on_comment_part(Text, Code&) { return true; }
  bool on_comment(Text, Code&) { return true; }
  bool on_key_part(Text part, size_t, Code&) { return begun_.append(part), true; }

  bool on_key(Text part, size_t, Code& code) {
    const auto [entry, is_new] = open_.back()->get_object().emplace(completed(part), nullptr);
    begun_.clear();
    member_ = &entry->value();
    if (is_new) return true;
    repeated_key_ = entry->key();
    code = json::error::syntax;
    return false;
  }

 private:
  static constexpr size_t kUsualKeys = 4;

  // Where the value that has just begun belongs.
  json::value& next() {
    if (open_.empty()) return root_;
    json::array* array = open_.back()->if_array();
    return array ? array->emplace_back(nullptr) : *member_;
  }
  // Text with an escape comes in parts.
  Text completed(Text last_part) {
    return begun_.empty() ? last_part : Text(begun_.append(last_part));
  }

  json::value root_;
  boost::container::static_vector<json::value*, kDeepest> open_;
  json::value* member_ = nullptr;
  json::string begun_;
  std::optional<std::string> repeated_key_;
};

std::string place_of(std::string_view text, size_t offset) {
  const std::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;
  return fmt::format("line {}, column {}", std::count(before.begin(), before.end(), '\n') + 1,
                     before.size() - line_start + 1);
}

}  // namespace

Result<json::object> parse_json_object(std::string_view text, JsonDialect dialect) {
  json::parse_options options;
  options.max_depth = kDeepest;
  options.allow_invalid_utf8 = dialect == JsonDialect::kStored;
  std::string terminated;
  if (dialect == JsonDialect::kHandWritten) {
    options.allow_comments = options.allow_trailing_commas = true;
    // A comment on the last line needs its line end.
    text = terminated = decode_text(std::string(text)) + '\n';
  }

  json::basic_parser<Builder> parser(options);
  boost::system::error_code code;
  const size_t used = parser.write_some(false, text.data(), text.size(), code);
  if (const auto& key = parser.handler().repeated_key()) {
    return invalid(fmt::format("the key {} is repeated", quote(*key)));
  }
  if (code == json::error::too_deep) {
    return invalid(fmt::format("JSON nested deeper than the limit of {} levels", kDeepest));
  }
  if (code || used < text.size()) {
    return invalid(fmt::format("not valid JSON at {}: {}", place_of(text, used),
                               code ? code.message() : "text follows the object"));
  }
  json::value value = parser.handler().release();
  if (!value.is_object()) return invalid("a JSON object, in { }, is expected");
  return std::move(value.get_object());
}

}  // namespace bindd
