#include "agent/daemon/connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>

namespace bindd {

Result<std::optional<std::string_view>> Connection::next_message() {
  Result<std::optional<std::string_view>> message = frames_.next();
  if (message && !*message && !at_end_) {
    std::array<char, 65536> block;
    const ssize_t count = recv(fd(), block.data(), block.size(), 0);
    if (count > 0) frames_.feed({block.data(), static_cast<size_t>(count)});
    at_end_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    message = frames_.next();
  }
  may_have_message_ = message && *message && frames_.buffered() > 0;
  return message;
}

void Connection::send(std::string_view message) {
  if (unsent_.empty()) message.remove_prefix(send_some(message));
  unsent_ += message;
}

size_t Connection::send_some(std::string_view bytes) const {
  const ssize_t sent = ::send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  // If it failed, nobody is there to read the rest.
  return errno == EAGAIN || errno == EINTR ? 0 : bytes.size();
}

void Connection::flush() {
  if (unsent_.empty()) return;
  unsent_.erase(0, send_some(unsent_));
  constexpr size_t kWorthKeeping = 4096;
  if (unsent_.empty() && unsent_.capacity() > kWorthKeeping) std::string().swap(unsent_);
}

bool Connection::has_hung_up() const {
  pollfd watch{fd(), 0, 0};
  return poll(&watch, 1, 0) > 0;
}

}  // namespace bindd
