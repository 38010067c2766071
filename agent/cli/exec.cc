#include "agent/cli/exec.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "agent/base/environment.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"

namespace bindd::cli {
namespace {

constexpr int kCannotExecute = 126;
constexpr int kNoSuchCommand = 127;

}  // namespace

Result<std::string> find_command(const std::string& name) {
  const bool has_directory = name.find('/') != std::string::npos;
  const std::string_view directories = has_directory ? "" : environment("PATH", "/bin:/usr/bin");
  Error failure{ErrorKind::kNotFound, fmt::format("{}: command not found", quote(name))};
  if (name.empty()) return failure;
  for (const std::string_view directory : split(directories, ':')) {
    std::string file =
        has_directory ? name : fmt::format("{}/{}", directory.empty() ? "." : directory, name);
    struct stat status{};
    if (stat(file.c_str(), &status) != 0) {
      if (has_directory && errno != ENOENT) return errno_error(ErrorKind::kDenied, quote(name));
    } else if (S_ISREG(status.st_mode) && access(file.c_str(), X_OK) == 0) {
      return file;
    } else {
      failure = {ErrorKind::kDenied, fmt::format("{}: not an executable file", quote(file))};
    }
  }
  return failure;
}

int report_failed_start(const Error& error) {
  report(error);
  return error.kind == ErrorKind::kNotFound ? kNoSuchCommand : kCannotExecute;
}

Error become(const std::string& file, std::vector<std::string> words) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  execvp(file.c_str(), argv.data());  // unlike execv, it runs a script that has no #! line
  if (errno != ENOENT) return errno_error(ErrorKind::kDenied, quote(file));
  return {ErrorKind::kNotFound,
          fmt::format("{}: its interpreter is missing, or its #! line ends in CRLF", quote(file))};
}

}  // namespace bindd::cli
