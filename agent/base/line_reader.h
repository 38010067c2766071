// Reads lines as they arrive, so that a caller on a pipe can wait for each answer.
//
//   for (LineReader lines(fd); !lines.at_end();) {
//     BINDD_ASSIGN(const std::string line, lines.next());
//   }
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "agent/base/result.h"

namespace bindd {

class LineReader {
 public:
  // Returns the next bytes of the input, or no bytes at its end.
  using Source = std::function<Result<std::string>()>;

  explicit LineReader(Source source) : source_(std::move(source)) {}
  explicit LineReader(int fd);

  // Waits for input, or for its end.
  bool at_end();
  // The next line as decode_text() gives it, without its LF, CRLF or CR. A line of over 1 MiB is an
  // error, but the following line can still be read. Any other error ends the input.
  Result<std::string> next();
  // The number of the last line read, counted from 1.
  int64_t number() const { return number_; }

 private:
  std::string decode(std::string bytes);
  bool has_text();
  std::string_view take_line_part();

  Source source_;
  std::string undecoded_;  // empty unless the input is UTF-16
  std::string block_;
  size_t used_ = 0;
  int64_t number_ = 0;
  char line_end_ = '\n';  // the last line's end, or 0 in the middle of a line
  bool started_ = false;
  bool ended_ = false;
  std::optional<Error> failure_;
};

}  // namespace bindd
