// Reads lines as they arrive, so that a caller on a pipe can wait for each answer.
#pragma once

#include <string>

#include "agent/base/result.h"

namespace bindd::cli {

class LineReader {
 public:
  explicit LineReader(int fd) : fd_(fd) {}

  // Waits for input, or for its end.
  bool at_end();
  // The next line without its LF, CRLF or CR. After a line of over 1 MiB, which is an error, the
  // next can still be read; after any other error the input is at its end.
  Result<std::string> next();
  // That of the last line read, from 1.
  int64_t number() const { return number_; }

 private:
  void fill();

  int fd_;
  std::string block_;
  size_t used_ = 0;
  int64_t number_ = 0;
  bool after_cr_ = false;
  bool ended_ = false;
  std::optional<Error> failure_;
};

}  // namespace bindd::cli
