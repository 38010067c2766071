#include "agent/api/encode.h"

#include <array>

#include "agent/api/json.h"

namespace bindd {
namespace {

// Saves a usual message from being copied as it grows.
constexpr size_t kRoomAhead = 512;

// Every grant has the host's whole string, so this is written for the compiler to vectorise.
bool needs_no_escape(std::string_view text) {
  const auto is_special = [](signed char c) -> char {
    return static_cast<char>(-(int{c < ' '} | int{c == '"'} | int{c == '\\'}));
  };
  std::array<char, 16> seen{};
  for (; text.size() >= seen.size(); text.remove_prefix(seen.size())) {
    for (size_t i = 0; i < seen.size(); ++i) seen[i] |= is_special(text[i]);
  }
  for (const char letter : text) seen[0] |= is_special(letter);
  return seen == decltype(seen){};
}

}  // namespace

Encoder::Encoder(std::string& out, BrokenText broken) : out_(out), broken_(broken) {
  out_.reserve(out_.size() + kRoomAhead);
}

void Encoder::write(std::string_view text) {
  const size_t quoted_size = out_.size() + text.size() + 2;
  if (quoted_size > out_.capacity()) out_.reserve(quoted_size + kRoomAhead);
  if (needs_no_escape(text)) {
    ((out_ += '"') += text) += '"';
  } else {
    const bool is_kept = broken_ == BrokenText::kKept || is_utf8(text);
    out_ += json::serialize(json::string(is_kept ? std::string(text) : printable(text)));
  }
}

void Encoder::write(const CpuSet& cpus) {
  cpus.append_to(out_ += '"');
  out_ += '"';
}

void Encoder::write(const Counts& counts) {
  write_object([&] {
    for (const auto& [name, count] : counts) (*this)(always(name), count);
  });
}

void Encoder::write(const PartialRequest::Texts& texts) {
  write_object([&] {
    for (const auto& [name, text] : texts) (*this)(always(name), text);
  });
}

void Encoder::operator()(const Field& /*field*/, const PartialRequest& request) {
  for (const auto& [name, text] : request.texts()) {
    open_key(name);
    const RequestField::Type type = find_request_field(name)->type;
    const bool is_word = text.find_first_not_of("0123456789") != std::string::npos;
    if (type == RequestField::Type::kText || (type == RequestField::Type::kInteger && is_word)) {
      write(text);
    } else {
      out_ += text;
    }
    out_ += ',';
  }
}

void Encoder::open_key(std::string_view name) { (((out_ += '"') += name) += '"') += ':'; }

void Encoder::close(char bracket) {
  if (out_.back() == ',') {
    out_.back() = bracket;
  } else {
    out_ += bracket;
  }
}

void Encoder::write_seconds(Milliseconds duration) {
  out_ += fmt::to_string(duration / 1000);
  if (duration % 1000 != 0) out_ += fmt::format(".{:03}", duration % 1000);
}

}  // namespace bindd
