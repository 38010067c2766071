// The listening socket: systemd's, or one of the agent's own that is removed at the end.
#pragma once

#include <memory>
#include <string>

#include "agent/base/file.h"

namespace bindd {

class Listener {
 public:
  static Result<std::unique_ptr<Listener>> open(const std::string& path, mode_t mode);
  Listener(UniqueFd socket, std::string own_path);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int fd() const { return socket_.get(); }
  // The next connection, if there is one and a descriptor can be had for it.
  UniqueFd accept();

 private:
  UniqueFd socket_;
  std::string own_path_;
  UniqueFd spare_;
};

}  // namespace bindd
