// The listening socket. It comes from systemd, or the agent makes it and removes it at the end.
#pragma once

#include <memory>
#include <string>

#include "agent/base/file.h"

namespace bindd {

class Listener {
 public:
  static Result<std::unique_ptr<Listener>> open(const std::string& path, mode_t mode);
  Listener(UniqueFd socket, mode_t mode, bool is_own);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  int fd() const { return socket_.get(); }
  // The next connection. The result is invalid if no client waits or no descriptor is free.
  UniqueFd accept();

  // Whether somebody has removed the socket's file, so that no client can reach the agent.
  bool is_lost() const;
  // Makes a new socket, so fd() changes.
  Result<> listen_again();

 private:
  UniqueFd socket_;
  UniqueFd lost_;  // the earlier socket, which the event loop may still watch
  std::string path_;
  mode_t mode_;
  bool is_own_;
  UniqueFd spare_;
};

}  // namespace bindd
