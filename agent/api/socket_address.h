#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "agent/base/result.h"
#include "agent/base/text.h"

namespace bindd {

class SocketAddress {
 public:
  static Result<SocketAddress> of(const std::string& path) {
    SocketAddress address;
    constexpr size_t kLongest = sizeof address.address_.sun_path - 1;
    if (path.empty() || path.size() > kLongest) {
      return invalid(
          fmt::format("-socket: {} is not a path of 1 to {} bytes", quote(path), kLongest));
    }
    path.copy(address.address_.sun_path, kLongest);
    return address;
  }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address_); }
  socklen_t size() const { return sizeof address_; }

 private:
  sockaddr_un address_{.sun_family = AF_UNIX};
};

}  // namespace bindd
