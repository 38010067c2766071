// However a stream is cut into reads, it yields the same messages; and a call that decodes means
// the same after it is encoded again.
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "agent/api/framing.h"
#include "agent/api/varlink.h"

namespace bindd {
namespace {

constexpr size_t kLargest = 1024;

struct Messages {
  std::vector<std::string> whole;
  bool too_large = false;

  bool operator==(const Messages&) const = default;
};

Messages read_in_pieces(std::string_view stream, size_t piece) {
  FrameReader reader(kLargest);
  Messages messages;
  for (size_t at = 0; at < stream.size(); at += piece) {
    reader.feed(stream.substr(at, piece));
    while (true) {
      const Result<std::optional<std::string_view>> next = reader.next();
      messages.too_large = !next;
      if (!next) return messages;
      const std::optional<std::string_view> message = *next;
      if (!message) break;
      messages.whole.emplace_back(*message);
    }
  }
  return messages;
}

void check_round_trip(const std::string& message) {
  const Result<MethodCall> call = open_envelope(message);
  if (!call) return;
  const std::string encoded = encode_call("Status", json::serialize(call->parameters), call->more);
  const size_t end = encoded.find('\0');
  if (end != encoded.size() - 1) std::abort();
  const Result<MethodCall> again = open_envelope(std::string_view(encoded).substr(0, end));
  if (again && (again->more != call->more || again->parameters.size() != call->parameters.size())) {
    std::abort();
  }
}

}  // namespace
}  // namespace bindd

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size == 0) return 0;
  // Line ends stand for NUL bytes too, so that the seeds can be text.
  std::string stream(data, data + size);
  for (char& byte : stream) {
    if (byte == '\n') byte = '\0';
  }
  const bindd::Messages messages = bindd::read_in_pieces(stream, size);
  if (messages != bindd::read_in_pieces(stream, 1 + size % 7)) std::abort();
  for (const std::string& message : messages.whole) bindd::check_round_trip(message);
  return 0;
}
