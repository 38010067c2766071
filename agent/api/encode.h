// Writes a message as JSON text, by the message's table of fields.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "agent/api/field.h"
#include "agent/model/request.h"

namespace bindd {

// Whether a member that is not required is left out.
template <typename T>
bool is_left_out(const T& member) {
  if constexpr (requires { member.has_value(); }) {
    return !member.has_value();
  } else if constexpr (Message<T> || !std::default_initializable<T>) {
    return false;
  } else if constexpr (requires { member.empty(); }) {
    return member.empty();
  } else {
    return member == T{};
  }
}

class Encoder;

// A type that is not a message can define encode_value(Encoder&, const T&) to write itself.
template <typename T>
concept HasOwnEncoding = requires(Encoder& out, const T& value) { encode_value(out, value); };

// The encoder writes text directly, as a tree of values would cost more than the rest of a call.
class Encoder {
 public:
  // How to write text that is not UTF-8. Only JsonDialect::kStored reads kKept text back.
  enum class BrokenText { kMadePrintable, kKept };

  explicit Encoder(std::string& out, BrokenText broken = BrokenText::kMadePrintable);

  // `write_rows()` must call this encoder once for each row.
  void write_object(const auto& write_rows) {
    out_ += '{';
    write_rows();
    close('}');
  }

  // Writes a message whose row `last` comes at the end, and stops before that row's value.
  template <Message T>
  void write_up_to(std::string_view last, const T& message) {
    out_ += '{';
    T::fields(message, [&](const Field& field, const auto& member) {
      if (field.name != last) (*this)(field, member);
    });
    open_key(last);
  }

  template <Message T>
  void write(const T& message) {
    write_object([&] { T::fields(message, *this); });
  }
  void write(const HasOwnEncoding auto& value) { encode_value(*this, value); }
  void write(std::string_view text);
  void write(const CpuSet& cpus);
  void write(const Counts& counts);
  void write(const PartialRequest::Texts& texts);
  template <std::integral Number>
  void write(Number number) {
    if constexpr (std::same_as<Number, bool>) {
      out_ += number ? "true" : "false";
    } else {
      const fmt::format_int digits(number);
      out_.append(digits.data(), digits.size());
    }
  }
  void write(NamedEnum auto value) { write(to_string(value)); }
  template <typename T>
  void write(const std::optional<T>& maybe) {
    write(*maybe);
  }
  template <typename T>
  void write(const std::vector<T>& elements) {
    out_ += '[';
    for (const T& element : elements) {
      write(element);
      out_ += ',';
    }
    close(']');
  }
  template <typename... T>
  void write(const std::tuple<T...>& elements) {
    out_ += '[';
    std::apply([&](const auto&... element) { ((write(element), out_ += ','), ...); }, elements);
    close(']');
  }

  // Writes one row of a message's table.
  template <typename T>
  void operator()(const Field& field, const T& member) {
    if (!field.is_required && is_left_out(member)) return;
    open_key(field.name);
    if constexpr (std::same_as<T, std::optional<Milliseconds>>) {
      field.is_in_seconds() ? write_seconds(*member) : write(member);
    } else {
      write(member);
    }
    out_ += ',';
  }
  void operator()(const Field& field, const PartialRequest& request);

 private:
  void open_key(std::string_view name);
  // Every element ends in a comma. This removes the last comma, and adds the bracket.
  void close(char bracket);
  void write_seconds(Milliseconds duration);

  std::string& out_;
  BrokenText broken_;
};

template <Message T>
std::string encode(const T& message) {
  std::string text;
  Encoder(text).write(message);
  return text;
}

}  // namespace bindd
