// Owning a file descriptor, and reading and writing small files whole.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "agent/base/result.h"

namespace bindd {

class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(other.release()) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    reset(other.release());
    return *this;
  }
  ~UniqueFd() { reset(); }

  explicit operator bool() const { return fd_ >= 0; }
  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  void reset(int fd = -1) {
    if (fd_ >= 0) close(fd_);
    fd_ = fd;
  }

 private:
  int fd_ = -1;
};

// A missing file gives kNotFound, and a forbidden file gives kDenied.
Result<UniqueFd> open_to_read(const std::string& path, int directory = AT_FDCWD);
// Fails as open_to_read() does, and also if the file has more than 256 MiB.
Result<std::string> read_file(const std::string& path, int directory = AT_FDCWD);
// Refuses a file of more than 4 MiB, because parsed settings are many times larger than their text.
Result<std::string> read_settings_file(const std::string& path);
// Writes all of `data`, or fails with errno set.
bool write_all(int fd, std::string_view data);
// A reader sees either all of the old text or all of the new text. Fails with errno set.
bool replace_file(const std::string& path, std::string_view text, mode_t mode);
// Like mkdir -p. New directories get exactly `mode`, so the umask is changed for a moment.
Result<> make_directories(const std::string& path, mode_t mode = 0755);

// Tells whether a path still leads to a file that is open. Each check costs one system call.
class FileIdentity {
 public:
  FileIdentity() = default;
  explicit FileIdentity(int fd);

  // The file's size, or nothing if `path` now leads to another file.
  std::optional<size_t> size_at(const std::string& path) const;

 private:
  std::optional<std::pair<dev_t, ino_t>> inode_;
};

}  // namespace bindd
