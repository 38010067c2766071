// Tells when somebody removes, moves or overwrites the agent's files, so that it can restore them.
#pragma once

#include <string>
#include <vector>

#include "agent/base/file.h"

namespace bindd {

class DirectoryWatch {
 public:
  explicit DirectoryWatch(std::vector<std::string> directories);

  // Returns -1 without inotify. The store then notices a lost file at its next write.
  int fd() const { return inotify_.get(); }
  // Reads the pending events, and says whether another program caused any of them.
  bool take_news();
  // Watches the directories that have been made again.
  void renew();

 private:
  std::vector<std::string> directories_;
  UniqueFd inotify_;
};

}  // namespace bindd
