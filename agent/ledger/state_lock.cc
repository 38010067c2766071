#include "agent/ledger/state_lock.h"

#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <filesystem>

#include "agent/base/text.h"

namespace bindd {

Result<StateLock> StateLock::take(const std::string& directory) {
  BINDD_TRY(make_directories(directory).context("-state_dir"));
  StateLock lock;
  lock.directory_ = directory;
  struct stat status{};
  if (stat(directory.c_str(), &status) == 0) lock.mode_ = status.st_mode & 0777;
  BINDD_TRY(lock.lock_name());
  BINDD_TRY(lock.lock_file());
  return lock;
}

Result<> StateLock::renew() {
  if (identity_.size_at(directory_ + "/lock")) return Done{};
  // A user's agent has private directories, and its clients insist on that.
  if (const Result<> made = make_directories(directory_, mode_); !made)
    return Error{ErrorKind::kBusy, made.error().message};
  return lock_file();
}

Error StateLock::taken() const {
  return {ErrorKind::kBusy, "another agent already runs on the state in " + printable(directory_)};
}

// Not the directory itself: anyone who can read that could lock the agent out.
Result<> StateLock::lock_file() {
  const std::string path = directory_ + "/lock";
  UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!file) return errno_error(ErrorKind::kDenied, "-state_dir: " + printable(path));
  if (flock(file.get(), LOCK_EX | LOCK_NB) != 0) return taken();
  file_ = std::move(file);
  identity_ = FileIdentity(file_.get());
  return Done{};
}

// An abstract socket has no file to lose. Anyone can take its name, so only this user's counts.
Result<> StateLock::lock_name() {
  std::error_code ignored;
  const std::string path = std::filesystem::canonical(directory_, ignored);
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "bindd/{:x}", std::hash<std::string>()(path));
  const auto* name = reinterpret_cast<const sockaddr*>(&address);

  name_.reset(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (bind(name_.get(), name, sizeof address) == 0 && listen(name_.get(), SOMAXCONN) == 0)
    return Done{};
  ucred holder{};
  socklen_t size = sizeof holder;
  const bool is_ours = connect(name_.get(), name, sizeof address) == 0 &&
                       getsockopt(name_.get(), SOL_SOCKET, SO_PEERCRED, &holder, &size) == 0 &&
                       holder.uid == geteuid();
  name_.reset();
  // In another mount namespace, the same path may be another directory.
  const bool is_same =
      is_ours &&
      std::filesystem::equivalent(path, fmt::format("/proc/{}/root{}", holder.pid, path), ignored);
  return is_same ? Result<>(taken()) : Done{};
}

}  // namespace bindd
