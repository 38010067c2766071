// The bytes of a file that may be compressed, or alone in a zip or tar archive.
#pragma once

#include <memory>
#include <string>

#include "agent/base/result.h"

struct archive;

namespace bindd {

class Unpacker {
 public:
  static Result<Unpacker> open(int fd);

  // The next bytes, or none at the end.
  Result<std::string> read();

 private:
  Unpacker();
  Result<bool> next_file();
  Error failure() const;

  std::unique_ptr<archive, int (*)(archive*)> archive_;
  bool has_file_ = false;
};

}  // namespace bindd
