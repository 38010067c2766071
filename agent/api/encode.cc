#include "agent/api/encode.h"

#include <algorithm>

#include "agent/api/json.h"

namespace bindd {

void Encoder::write(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::all_of(text.begin(), text.end(), is_plain)) {
    ((out_ += '"') += text) += '"';
  } else {
    out_ += json::serialize(json::string(is_utf8(text) ? std::string(text) : printable(text)));
  }
}

void Encoder::write(const CpuSet& cpus) { ((out_ += '"') += cpus.to_string()) += '"'; }

void Encoder::write(const Counts& counts) {
  out_ += '{';
  for (const auto& [name, count] : counts) (*this)(always(name), count);
  close('}');
}

void Encoder::operator()(const Field& /*field*/, const PartialRequest& request) {
  for (const auto& [name, text] : request.texts()) {
    open_key(name);
    if (find_request_field(name)->type == RequestField::Type::kText || text == "all") {
      write(text);
    } else {
      out_ += text;
    }
    out_ += ',';
  }
}

void Encoder::open_key(std::string_view name) { ((out_ += '"') += name) += "\":"; }

void Encoder::close(char bracket) {
  if (out_.back() == ',') out_.pop_back();
  out_ += bracket;
}

void Encoder::write_seconds(Milliseconds duration) {
  out_ += fmt::format("{}.{:03}", duration / 1000, duration % 1000);
}

}  // namespace bindd
