// Tells when somebody removes, moves or overwrites the agent's files, so that it can put them back.
#pragma once

#include <string>
#include <vector>

#include "agent/base/file.h"

namespace bindd {

class DirectoryWatch {
 public:
  explicit DirectoryWatch(std::vector<std::string> directories);

  // -1 if the kernel will not tell. The store still notices at its next write.
  int fd() const { return inotify_.get(); }
  // Reads the news, and says whether any of it is somebody else's doing.
  bool take_news();
  // Watches those that have been made again.
  void renew();

 private:
  std::vector<std::string> directories_;
  UniqueFd inotify_;
};

}  // namespace bindd
