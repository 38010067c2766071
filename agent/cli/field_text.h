// A message's fields as a person reads them.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "agent/api/encode.h"

namespace bindd::cli {

template <typename T>
std::string field_text(const T& member, std::string_view separator) {
  if constexpr (Message<T>) {
    return encode(member);
  } else if constexpr (NamedEnum<T>) {
    return std::string(to_string(member));
  } else if constexpr (requires { member.has_value(); }) {
    return member ? field_text(*member, separator) : "";
  } else if constexpr (requires { member.capacity(); } && !std::same_as<T, std::string>) {
    std::vector<std::string> elements;
    elements.reserve(member.size());
    for (const auto& element : member) elements.push_back(field_text(element, separator));
    return join(elements, separator);
  } else {
    return fmt::format("{}", member);
  }
}

using FieldTexts = std::vector<std::pair<std::string_view, std::string>>;

// The name and text of each field that is not empty. `separator` goes between a list's elements.
template <Message T>
FieldTexts field_texts(const T& message, std::string_view separator) {
  FieldTexts texts;
  T::fields(message, [&](const Field& field, const auto& member) {
    if (!field.is_required && is_left_out(member)) return;
    // With the slots' separator, the GPUs would look like one GPU for each slot.
    std::string text = field_text(member, field.name == "gpus" ? "," : separator);
    if constexpr (std::same_as<decltype(member), const std::optional<Milliseconds>&>) {
      if (field.is_in_seconds()) text = fmt::format("{}.{:03}", *member / 1000, *member % 1000);
    }
    if (!text.empty()) texts.emplace_back(field.name, std::move(text));
  });
  return texts;
}

}  // namespace bindd::cli
