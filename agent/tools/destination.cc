#include "agent/tools/destination.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "agent/base/file.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"

namespace bindd::cli {
namespace {

Error write_error(const std::string& path) {
  ErrorKind kind = ErrorKind::kInvalid;
  if (errno == ENOENT) kind = ErrorKind::kNotFound;
  if (errno == EACCES || errno == EPERM || errno == EROFS) kind = ErrorKind::kDenied;
  return errno_error(kind, fmt::format("cannot write {}", printable(path)));
}

mode_t mode_of_new_files() {
  const mode_t mask = umask(0);
  umask(mask);
  return 0666 & ~mask;
}

Result<int> write_in_place(const std::string& path, std::string_view content) {
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file || !write_all(file.get(), content)) return write_error(path);
  return 0;
}

Result<int> replace(const std::string& path, std::string_view content, mode_t mode) {
  std::string draft = path + ".XXXXXX";
  const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (!file) return write_error(path);
  if (fchmod(file.get(), mode) == 0 && write_all(file.get(), content) &&
      std::rename(draft.c_str(), path.c_str()) == 0) {
    return 0;
  }
  const Error error = write_error(path);
  unlink(draft.c_str());
  return error;
}

}  // namespace

Result<int> write_to(const std::string& path, std::string_view content) {
  if (is_standard_output(path)) return print(content);
  struct stat old{};
  if (lstat(path.c_str(), &old) != 0) return replace(path, content, mode_of_new_files());
  // A rename would destroy a link, a pipe or a device such as /dev/stdout.
  if (!S_ISREG(old.st_mode)) return write_in_place(path, content);
  return replace(path, content, old.st_mode & 0777);
}

}  // namespace bindd::cli
