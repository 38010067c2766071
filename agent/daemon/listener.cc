#include "agent/daemon/listener.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include <cerrno>
#include <climits>

#include "agent/api/socket_address.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

UniqueFd new_socket() {
  return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

UniqueFd any_descriptor() { return UniqueFd(::open("/", O_PATH | O_CLOEXEC)); }

// A killed agent leaves its socket behind. Anything else there is not ours to remove.
Result<> remove_dead_socket(const std::string& path, const SocketAddress& address) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0) return Done{};
  if (!S_ISSOCK(file.st_mode)) return invalid(printable(path) + " exists and is not a socket");
  const UniqueFd probe = new_socket();
  if (connect(probe.get(), address.get(), address.size()) == 0 || errno == EAGAIN) {
    return Error{ErrorKind::kBusy, "another agent already listens at " + printable(path)};
  }
  unlink(path.c_str());
  return Done{};
}

Result<UniqueFd> listen_at(const std::string& path, mode_t mode) {
  BINDD_ASSIGN(const SocketAddress address, SocketAddress::of(path));
  if (const size_t slash = path.rfind('/'); slash != std::string::npos && slash > 0) {
    BINDD_TRY(make_directories(path.substr(0, slash)).context("-socket"));
  }
  BINDD_TRY(remove_dead_socket(path, address).context("-socket"));
  UniqueFd socket = new_socket();
  const mode_t old_mask = umask(~mode & 0777);
  const bool bound = socket && bind(socket.get(), address.get(), address.size()) == 0;
  umask(old_mask);
  if (!bound || listen(socket.get(), INT_MAX) != 0) {
    return errno_error(errno == EACCES ? ErrorKind::kDenied : ErrorKind::kInvalid,
                       "-socket: " + printable(path));
  }
  return socket;
}

std::string path_of(int socket) {
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;  // keeps a NUL at its end
  getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return address.sun_path;
}

}  // namespace

Listener::Listener(UniqueFd socket, mode_t mode, bool is_own)
    : socket_(std::move(socket)),
      path_(path_of(socket_.get())),
      mode_(mode),
      is_own_(is_own),
      spare_(any_descriptor()) {}

Listener::~Listener() {
  if (is_own_) unlink(path_.c_str());
}

Result<std::unique_ptr<Listener>> Listener::open(const std::string& path, mode_t mode) {
  if (const int passed = sd_listen_fds(1); passed > 0) {
    const int fd = SD_LISTEN_FDS_START;
    if (passed != 1 || sd_is_socket_unix(fd, SOCK_STREAM, 1, nullptr, 0) <= 0) {
      return invalid("systemd must pass exactly one listening Unix stream socket");
    }
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
    return std::make_unique<Listener>(UniqueFd(fd), mode, false);
  }

  BINDD_ASSIGN(UniqueFd socket, listen_at(path, mode));
  return std::make_unique<Listener>(std::move(socket), mode, true);
}

bool Listener::is_lost() const {
  return !path_.empty() && access(path_.c_str(), F_OK) != 0 && errno == ENOENT;
}

Result<> Listener::listen_again() {
  BINDD_ASSIGN(UniqueFd socket, listen_at(path_, mode_));
  lost_ = std::exchange(socket_, std::move(socket));
  is_own_ = true;
  return Done{};
}

UniqueFd Listener::accept() {
  constexpr int kFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
  UniqueFd connection(accept4(fd(), nullptr, nullptr, kFlags));
  if (!connection && (errno == EMFILE || errno == ENFILE)) {
    // Left in the backlog, the caller would wake the agent without end.
    spare_.reset();
    UniqueFd(accept4(fd(), nullptr, nullptr, kFlags)).reset();
    spare_ = any_descriptor();
  }
  return connection;
}

}  // namespace bindd
