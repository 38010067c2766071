#include "agent/cli/flags.h"

#include "agent/base/text.h"

namespace bindd::cli {

Result<int64_t> parse_user(std::string_view text) {
  const std::string name(trim(text));
  const bool numeric = name.find_first_not_of("+-0123456789") == std::string::npos;
  return numeric ? parse_integer(name, 0, UINT32_MAX - 1) : look_up_user(name);
}

Result<> read_flag(std::string_view text, const Field& /*field*/, Path& path) {
  path = text;
  return Done{};
}

Result<> read_flag(std::string_view text, const Field& field, std::string& member) {
  BINDD_TRY(decode_value(json::value(text), field, member));
  if (!is_utf8(text)) return invalid(fmt::format("{} is not UTF-8", quote(text)));
  return Done{};
}

void Flags::add(const Field& /*field*/, PartialRequest& request) {
  const auto add_field = [&](const Field& field) {
    const auto set = [&request, name = field.name](std::string_view text) {
      return request.set(name, text);
    };
    flags_.push_back({field, set, /*is_of_request=*/true});
  };
  for (const RequestField& field : request_fields()) {
    const bool is_switch = field.type == RequestField::Type::kBoolean;
    add_field({field.name, is_switch ? "" : field.value_name, field.help});
  }
  add_field({"binding", "PAIRS", "any request options in one word: 'bamount=2,bunit=l3'"});
}

const Flag* Flags::find(std::string_view name) const {
  const auto flag = std::ranges::find(flags_, name, &Flag::name);
  return flag == flags_.end() ? nullptr : &*flag;
}

Error Flags::given_twice(std::string_view first, std::string_view second) {
  return invalid(fmt::format("given as both {} and {}", quote(first), quote(second)));
}

void Flags::add_named(const Field& field, std::function<Result<>(std::string_view)> set) {
  flags_.push_back({field, [name = field.name, set = std::move(set)](std::string_view text) {
                      return set(text).context(fmt::format("-{}", name));
                    }});
}

}  // namespace bindd::cli
