// The listening socket: systemd's, or one of the agent's own that is removed at the end.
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
  // The next connection, if there is one and a descriptor can be had for it.
  UniqueFd accept();

  // Whether somebody has removed its file, so that no client can reach it.
  bool is_lost() const;
  // Afterwards fd() is another.
  Result<> listen_again();

 private:
  UniqueFd socket_;
  UniqueFd lost_;  // the event loop may still watch it
  std::string path_;
  mode_t mode_;
  bool is_own_;
  UniqueFd spare_;
};

}  // namespace bindd
