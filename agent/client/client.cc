#include "agent/client/client.h"

#include <poll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>

#include "agent/api/socket_address.h"
#include "agent/api/varlink.h"
#include "agent/base/clock.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr size_t kLargestAnswer = size_t{1} << 30;

std::optional<Milliseconds> deadline_after(std::optional<Milliseconds> timeout) {
  return timeout ? std::optional(steady_now() + *timeout) : std::nullopt;
}

Error unreachable(std::string message) { return {ErrorKind::kUnreachable, std::move(message)}; }

}  // namespace

std::string default_socket_path() {
  const char* path = std::getenv("BINDD_SOCKET");
  return path && *path ? path : std::string(kSystemSocket);
}

CallId new_call_id() {
  CallId id = 0;
  if (getrandom(&id, sizeof id, GRND_NONBLOCK) < 0) return 0;
  return id >> 11;  // JSON's readers keep 53 bits
}

Client::Client(UniqueFd socket, std::optional<Milliseconds> timeout)
    : socket_(std::move(socket)), timeout_(timeout), frames_(kLargestAnswer) {}

Result<Client> Client::connect(const std::string& path, std::optional<Milliseconds> timeout) {
  BINDD_ASSIGN(const SocketAddress address, SocketAddress::of(path));
  UniqueFd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (socket && timeout) {
    // Only this option bounds the wait for room in a Unix socket's backlog.
    const Milliseconds limit = std::max<Milliseconds>(*timeout, 1);
    const timeval wait{limit / 1000, limit % 1000 * 1000};
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof wait);
  }
  while (!socket || ::connect(socket.get(), address.get(), address.size()) != 0) {
    if (socket && errno == EINTR) continue;
    return errno_error(ErrorKind::kUnreachable,
                       fmt::format("cannot reach the agent at {}", printable(path)));
  }
  return Client(std::move(socket), timeout);
}

Result<> Client::await(short events, std::optional<Milliseconds> deadline) const {
  constexpr Milliseconds kLongestPoll = 3'600'000;
  while (true) {
    const Milliseconds left = deadline ? std::max<Milliseconds>(*deadline - steady_now(), 0) : -1;
    pollfd watch{socket_.get(), events, 0};
    const int ready = poll(&watch, 1, static_cast<int>(std::min(left, kLongestPoll)));
    if (ready > 0) return Done{};
    if (ready < 0 && errno != EINTR) return errno_error(ErrorKind::kUnreachable, "poll");
    if (left == 0) {
      return unreachable(
          fmt::format("the agent did not answer within {}", format_duration(*timeout_)));
    }
  }
}

Result<> Client::send(std::string_view method, std::string_view parameters, CallOptions options) {
  failure_.reset();
  const std::string message = encode_call(method, parameters, options.more, options.id);
  if (message.size() - 1 > kLargestRequest) {
    return invalid("the request is larger than the limit of 1 MiB");
  }
  const auto deadline = deadline_after(timeout_);
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t sent = ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      rest.remove_prefix(sent);
    } else if (errno == EAGAIN || errno == EINTR) {
      BINDD_TRY(await(POLLOUT, deadline));
    } else if (errno == EPIPE) {
      break;  // The agent may have said why it hung up; receive() will tell.
    } else {
      return errno_error(ErrorKind::kUnreachable, "lost the connection to the agent");
    }
  }
  return Done{};
}

Result<json::object> Client::receive() {
  const auto deadline = deadline_after(timeout_);
  std::array<char, 16384> block;
  while (true) {
    BINDD_ASSIGN(const auto message, frames_.next());
    if (message) return open_reply(*message, failure_);
    BINDD_TRY(await(POLLIN, deadline));
    const ssize_t count = recv(fd(), block.data(), block.size(), MSG_DONTWAIT);
    if (count > 0) {
      frames_.feed({block.data(), static_cast<size_t>(count)});
    } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
      return unreachable("lost the connection to the agent");
    }
  }
}

}  // namespace bindd
