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

// A missing file is kNotFound, a forbidden one kDenied.
Result<UniqueFd> open_to_read(const std::string& path, int directory = AT_FDCWD);
// The same errors, and more than 256 MiB is one too.
Result<std::string> read_file(const std::string& path, int directory = AT_FDCWD);
// For a file of settings, whose parsed form is many times larger: more than 4 MiB is an error.
Result<std::string> read_settings_file(const std::string& path);
// Writes all of `data`, or fails with errno set.
bool write_all(int fd, std::string_view data);
// In one step, so that a reader sees all of the old text or all of the new. Fails with errno set.
bool replace_file(const std::string& path, std::string_view text, mode_t mode);
// Like mkdir -p. New directories get `mode`, whatever the umask, which it changes for a moment.
Result<> make_directories(const std::string& path, mode_t mode = 0755);

// Tells whether a path still leads to a file that is open, with one system call each time.
class FileIdentity {
 public:
  FileIdentity() = default;
  explicit FileIdentity(int fd);

  // The file's size, unless `path` leads elsewhere.
  std::optional<size_t> size_at(const std::string& path) const;

 private:
  std::optional<std::pair<dev_t, ino_t>> inode_;
};

}  // namespace bindd
