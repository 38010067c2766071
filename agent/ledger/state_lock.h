// Keeps a second agent off the same state, even after somebody has removed its directory.
#pragma once

#include <sys/types.h>

#include <string>

#include "agent/base/file.h"

namespace bindd {

class StateLock {
 public:
  // Makes the directory if it is missing. Fails if another agent has locked the directory.
  static Result<StateLock> take(const std::string& directory);

  // Makes the directory and its lock file again, if they are gone.
  Result<> renew();

 private:
  Result<> lock_file();
  Result<> lock_name();
  Error taken() const;

  std::string directory_;
  mode_t mode_ = 0755;
  UniqueFd file_;
  FileIdentity identity_;
  UniqueFd name_;
};

}  // namespace bindd
