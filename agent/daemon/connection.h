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
  // The next message, valid until the next call. It reads the socket at most once.
  Result<std::optional<std::string_view>> next_message();
  void send(std::string_view message);
  void flush();

  bool has_unsent() const { return !unsent_.empty(); }
  // Whether next_message() may have one without the socket becoming readable.
  bool may_have_message() const { return may_have_message_; }
  // The client sends no more, though it may still listen.
  bool at_end() const { return at_end_; }
  bool has_hung_up() const;
  size_t buffered() const { return frames_.buffered() + unsent_.size(); }

 private:
  // How many of them need not be sent again.
  size_t send_some(std::string_view bytes) const;

  UniqueFd socket_;
  FrameReader frames_;
  std::string unsent_;
  bool may_have_message_ = false;
  bool at_end_ = false;
};

}  // namespace bindd
