#include "agent/api/json.h"

#include "agent/base/text.h"

namespace bindd {

std::string_view text_at(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value && value->is_string() ? std::string_view(value->get_string()) : std::string_view();
}

int64_t integer_at(const json::object& object, std::string_view key, int64_t otherwise) {
  const json::value* value = object.if_contains(key);
  if (value && value->is_uint64()) return static_cast<int64_t>(value->get_uint64());
  return value && value->is_int64() ? value->get_int64() : otherwise;
}

bool flag_at(const json::object& object, std::string_view key) {
  const json::value* value = object.if_contains(key);
  return value && value->is_bool() && value->get_bool();
}

CpuSet cpus_at(const json::object& object, std::string_view key) {
  Result<CpuSet> cpus = CpuSet::parse(text_at(object, key));
  return cpus ? *std::move(cpus) : CpuSet();
}

const json::array& array_at(const json::object& object, std::string_view key) {
  static const json::array none;
  const json::value* value = object.if_contains(key);
  return value && value->is_array() ? value->get_array() : none;
}

const json::object& object_at(const json::object& object, std::string_view key) {
  static const json::object none;
  const json::value* value = object.if_contains(key);
  return value && value->is_object() ? value->get_object() : none;
}

json::array to_json(std::span<const std::string> texts) {
  return json::array(texts.begin(), texts.end());
}

json::array to_json(std::span<const CpuSet> sets) {
  json::array lists;
  lists.reserve(sets.size());
  for (const CpuSet& cpus : sets) lists.emplace_back(cpus.to_string());
  return lists;
}

json::object to_json(const PartialRequest& request) {
  json::object object;
  for (const auto& [name, value] : request.texts()) {
    switch (find_request_field(name)->type) {
      case RequestField::Type::kInteger:
        object[name] =
            value == "all" ? json::value(json::string(value)) : json::value(std::stoll(value));
        break;
      case RequestField::Type::kBoolean:
        object[name] = *parse_boolean(value);
        break;
      case RequestField::Type::kText:
        object[name] = value;
    }
  }
  return object;
}

json::object to_json(const Error& error) {
  const std::string message = is_utf8(error.message) ? error.message : printable(error.message);
  json::object object;
  if (error.is_refusal()) object["refused"] = error.kind == ErrorKind::kBusy ? "busy" : "never";
  object[error.is_refusal() ? "reason" : "error"] = message;
  return object;
}

}  // namespace bindd
