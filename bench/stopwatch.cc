// Times an agent's work and its baseline in turns, and prints both medians in microseconds.
// wall_clock.py starts the agents and calls this.
//
//   stopwatch calls  SOCKET ROUNDS                           against two bare echoes
//   stopwatch launch SOCKET ROUNDS COMMAND... versus COMMAND...
//   stopwatch ranks  SOCKET ROUNDS COMMAND... versus COMMAND...   256 of each at once
//   stopwatch attach SOCKET ROUNDS                           256 at once, against 256 times one
//   stopwatch churn  SOCKET JOBS                             untimed: so many acquires and releases
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "agent/api/socket_address.h"
#include "agent/base/file.h"
#include "agent/base/text.h"

namespace bindd {
namespace {

constexpr int kCrowd = 256;

// A figure from work that failed would mean nothing.
void require(bool condition, std::string_view what) {
  if (condition) return;
  write_all(STDERR_FILENO, fmt::format("stopwatch: {}\n", what));
  std::exit(EXIT_FAILURE);
}

template <typename Work>
double microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> times) {
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

using Trial = std::function<double()>;

void compare(int rounds, const Trial& work, const Trial& baseline) {
  std::vector<double> work_times, baseline_times;
  for (int round = 0; round < rounds; ++round) {
    work_times.push_back(work());
    baseline_times.push_back(baseline());
  }
  std::printf("%.1f %.1f\n", median(work_times), median(baseline_times));
}

// Speaks to the agent and to the echo alike, with no JSON library to time.
class Line {
 public:
  explicit Line(int fd) : socket_(fd) {}
  explicit Line(const std::string& path) : socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    const auto address = SocketAddress::of(path);
    require(address && connect(socket_.get(), address->get(), address->size()) == 0, "no agent");
  }

  void send(const std::string& message) { require(write_all(socket_.get(), message), "send"); }
  void receive() {
    std::array<char, 16384> block;
    for (bool first = true, whole = false; !whole; first = false) {
      const ssize_t count = read(socket_.get(), block.data(), block.size());
      require(count > 0, "the connection was closed");
      const std::string_view part(block.data(), count);
      require(!first || part.substr(0, 80).find(R"("error":)") == std::string_view::npos, part);
      whole = part.back() == '\0';
    }
  }
  void call(const std::string& message) {
    send(message);
    receive();
  }

 private:
  UniqueFd socket_;
};

std::string message(std::string_view method, std::string_view job, std::string_view more = "") {
  return fmt::format(R"({{"method":"io.bindd.Agent.{}","parameters":{{"job":"{}"{}}}}}{})", method,
                     job, more, '\0');
}

// A child process that lives no longer than this object, or than this program.
class Child {
 public:
  explicit Child(const std::function<void()>& life) : pid_(fork()) {
    require(pid_ >= 0, "fork");
    if (pid_ > 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    life();
    _exit(EXIT_SUCCESS);
  }
  Child(Child&& other) noexcept : pid_(std::exchange(other.pid_, 0)) {}
  ~Child() {
    if (pid_ == 0) return;
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
};

// Jobs of four cores. Each ends some jobs after it began, so the occupancy keeps changing.
class JobStream {
 public:
  explicit JobStream(Line& agent) {
    while (next_ < kAlive) agent.call(advance()[0]);
  }
  std::array<std::string, 2> advance() {
    const int job = next_++;
    return {message("Acquire", name(job), R"(,"bamount":4)"),
            message("Release", name(job - kAlive))};
  }
  void finish(Line& agent) const {
    for (int job = next_ - kAlive; job < next_; ++job) agent.call(message("Release", name(job)));
  }

 private:
  static constexpr int kAlive = 7;
  std::string name(int job) const { return prefix_ + std::to_string(job); }

  std::string prefix_ = fmt::format("{}.", getpid());
  int next_ = 0;
};

void echo_forever(int fd) {
  std::array<char, 16384> block;
  for (ssize_t count = 0; (count = read(fd, block.data(), block.size())) > 0;) {
    write_all(fd, {block.data(), static_cast<size_t>(count)});
  }
}

void time_calls(const std::string& socket, int rounds) {
  constexpr int kPairsPerRound = 200;
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  const Child echoer([&] { echo_forever(ends[1]); });
  Line echo(ends[0]);
  Line agent(socket);
  JobStream jobs(agent);
  std::vector<std::string> messages;
  const auto send_all = [&](Line& line) {
    const double total = microseconds([&] {
      for (const std::string& each : messages) line.call(each);
    });
    return total / kPairsPerRound;
  };
  const auto to_agent = [&] {
    messages.clear();
    for (int pair = 0; pair < kPairsPerRound; ++pair) {
      for (std::string& each : jobs.advance()) messages.push_back(std::move(each));
    }
    return send_all(agent);
  };
  compare(rounds, to_agent, [&] { return send_all(echo); });
  jobs.finish(agent);
}

void churn(const std::string& socket, int count) {
  Line agent(socket);
  JobStream jobs(agent);
  for (int job = 0; job < count; ++job) {
    for (const std::string& each : jobs.advance()) agent.call(each);
  }
  jobs.finish(agent);
}

// After the answer to this, the agent has dealt with all that happened before.
void let_settle(Line& agent) {
  for (int turn = 0; turn < 2; ++turn) agent.call(message("Release", "none"));
}

// Starts them all, as Open MPI would on one host, and waits for them all.
void launch_ranks(char** argv, int ranks) {
  static int launches = 0;
  setenv("PMIX_NAMESPACE", fmt::format("{}.{}", getpid(), ++launches).c_str(), 1);
  setenv("OMPI_COMM_WORLD_LOCAL_SIZE", std::to_string(ranks).c_str(), 1);
  for (int rank = 0; rank < ranks; ++rank) {
    setenv("OMPI_COMM_WORLD_LOCAL_RANK", std::to_string(rank).c_str(), 1);
    pid_t pid = 0;
    require(posix_spawn(&pid, argv[0], nullptr, nullptr, argv, environ) == 0,
            fmt::format("{} did not start", argv[0]));
  }
  for (int status = 0; wait(&status) > 0;) require(status == 0, fmt::format("{} failed", argv[0]));
}

void time_launches(const std::string& socket, int rounds, int ranks, std::span<char*> words) {
  const auto versus = std::find(words.begin(), words.end(), std::string_view("versus"));
  require(versus != words.end(), "'versus' is missing");
  *versus = nullptr;
  Line agent(socket);
  const auto launch = [&](char** argv) {
    let_settle(agent);  // or the end of one command would be charged to the next
    return microseconds([&] { launch_ranks(argv, ranks); });
  };
  compare(rounds, [&] { return launch(words.data()); }, [&] { return launch(&versus[1]); });
}

// Each process has a connection of its own, as each task of a job would.
double attach_at_once(const std::string& socket, int count) {
  Line agent(socket);
  agent.call(message("Acquire", "crowd", R"(,"bunit":"T")"));
  std::vector<Child> processes;
  std::vector<Line> lines;
  processes.reserve(count);
  lines.reserve(count);
  for (int i = 0; i < count; ++i) processes.emplace_back([] { pause(); });
  for (int i = 0; i < count; ++i) let_settle(lines.emplace_back(socket));
  const double time = microseconds([&] {
    for (int i = 0; i < count; ++i) {
      lines[i].send(message("Attach", "crowd", fmt::format(R"(,"pid":{})", processes[i].pid())));
    }
    for (Line& line : lines) line.receive();
  });
  processes.clear();
  agent.call(message("Release", "crowd"));
  return time;
}

void time_attaches(const std::string& socket, int rounds) {
  const auto one_by_one = [&] {
    std::vector<double> times(9);
    for (double& time : times) time = attach_at_once(socket, 1);
    return kCrowd * median(times);
  };
  compare(rounds, [&] { return attach_at_once(socket, kCrowd); }, one_by_one);
}

}  // namespace
}  // namespace bindd

int main(int argc, char** argv) {
  using namespace bindd;
  require(argc >= 4, "usage: stopwatch calls|launch|ranks|attach|churn SOCKET COUNT ...");
  const std::string_view mode = argv[1];
  const Result<int64_t> count = parse_integer(argv[3], 1, 100'000'000);
  require(bool(count), count.error().message);
  if (mode == "calls") {
    time_calls(argv[2], *count);
  } else if (mode == "launch" || mode == "ranks") {
    time_launches(argv[2], *count, mode == "ranks" ? kCrowd : 1, {argv + 4, argv + argc});
  } else if (mode == "attach") {
    time_attaches(argv[2], *count);
  } else {
    require(mode == "churn", fmt::format("{} is not a mode", quote(mode)));
    churn(argv[2], *count);
  }
}
