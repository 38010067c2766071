#include "agent/base/file.h"

#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "agent/base/text.h"

namespace bindd {
namespace {

Error file_error(const std::string& path) {
  ErrorKind kind = ErrorKind::kInvalid;
  if (errno == ENOENT || errno == ESRCH || errno == ENODEV) kind = ErrorKind::kNotFound;
  if (errno == EACCES || errno == EPERM) kind = ErrorKind::kDenied;
  return errno_error(kind, printable(path));
}

Result<std::string> read_at_most(size_t mebibytes, const std::string& path, int directory) {
  BINDD_ASSIGN(const UniqueFd file, open_to_read(path, directory));
  std::string text;
  std::array<char, 8192> block;
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(file.get(), block.data(), block.size()))) {
    if (count < 0) return file_error(path);
    if (text.size() + count > mebibytes << 20) {
      return invalid(fmt::format("{}: larger than {} MiB", printable(path), mebibytes));
    }
    text.append(block.data(), count);
  }
  return text;
}

}  // namespace

Result<UniqueFd> open_to_read(const std::string& path, int directory) {
  UniqueFd file(openat(directory, path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
  if (!file) return file_error(path);
  return file;
}

Result<std::string> read_file(const std::string& path, int directory) {
  return read_at_most(256, path, directory);
}

Result<std::string> read_settings_file(const std::string& path) {
  return read_at_most(4, path, AT_FDCWD);
}

bool write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = write(fd, data.data(), data.size());
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) data.remove_prefix(count);
  }
  return true;
}

bool replace_file(const std::string& path, std::string_view text, mode_t mode) {
  std::string draft = path + ".XXXXXX";
  const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return false;
  if (fchmod(file.get(), mode) == 0 && write_all(file.get(), text) &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  return false;
}

Result<> make_directories(const std::string& path, mode_t mode) {
  std::error_code error;
  const mode_t mask = umask(~mode & 0777);
  std::filesystem::create_directories(path, error);
  umask(mask);
  errno = error.value();
  if (error) return file_error(path);
  return Done{};
}

FileIdentity::FileIdentity(int fd) {
  struct stat own{};
  if (fstat(fd, &own) == 0) inode_ = {own.st_dev, own.st_ino};
}

std::optional<size_t> FileIdentity::size_at(const std::string& path) const {
  struct stat named{};
  if (stat(path.c_str(), &named) != 0 || inode_ != std::pair(named.st_dev, named.st_ino))
    return std::nullopt;
  return named.st_size;
}

}  // namespace bindd
