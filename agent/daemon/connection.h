// One client's socket and its two buffers. Nothing here blocks.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "agent/api/framing.h"
#include "agent/base/file.h"

namespace bindd {

class Connection {
 public:
  explicit Connection(UniqueFd socket) : socket_(std::move(socket)) {}

  int fd() const { return socket_.get(); }
  // The next message, which is valid until the next call. This reads the socket at most once.
  Result<std::optional<std::string_view>> next_message();
  void send(std::string_view message);
  void flush();

  bool has_unsent() const { return !unsent_.empty(); }
  // Whether next_message() may return a message although the socket is not readable.
  bool may_have_message() const { return may_have_message_; }
  // Whether the client has stopped sending. It may still read answers.
  bool at_end() const { return at_end_; }
  bool has_hung_up() const;
  size_t buffered() const { return frames_.buffered() + unsent_.size(); }

 private:
  // Returns how many of the bytes need not be sent again.
  size_t send_some(std::string_view bytes) const;

  UniqueFd socket_;
  FrameReader frames_;
  std::string unsent_;
  bool may_have_message_ = false;
  bool at_end_ = false;
};

}  // namespace bindd
