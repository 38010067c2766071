// The two programs that bench/gain times. Each runs one thread in each slot of its binding, and
// prints how many gigabytes a second they went through together.
//
//   gain_work sharing MILLISECONDS   each thread updates what its neighbour has just written
//   gain_work memory MILLISECONDS    STREAM's triad, on arrays of each thread's own
#include <sched.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "agent/base/environment.h"
#include "agent/model/cpu_set.h"

namespace bindd {
namespace {

constexpr size_t kSharedWords = (size_t{256} << 10) / sizeof(double);  // so that all fit in an L3
constexpr size_t kOwnWords = (size_t{64} << 20) / sizeof(double);      // so that none do

void require(bool condition, std::string_view what) {
  if (condition) return;
  fmt::print(stderr, "gain_work: {}\n", what);
  std::_Exit(EXIT_FAILURE);
}

// Keeps the threads in step, and ends them together. It spins, as an MPI library's would.
class Rounds {
 public:
  Rounds(size_t threads, std::chrono::milliseconds length) : threads_(threads), length_(length) {}

  // False once the time is up, which counts from the first call.
  bool next() {
    const int64_t round = round_;
    if (++arrived_ < threads_) {
      while (round_ == round) {
      }
      return !is_over_;
    }
    const auto now = std::chrono::steady_clock::now();
    if (round == 0) start_ = now;
    elapsed_ = now - start_;
    is_over_ = elapsed_ >= length_;
    arrived_ = 0;
    ++round_;
    return !is_over_;
  }
  double per_second() const { return static_cast<double>(round_ - 1) / elapsed_.count(); }

 private:
  size_t threads_;
  std::chrono::milliseconds length_;
  std::chrono::steady_clock::time_point start_;
  std::chrono::duration<double> elapsed_{};
  bool is_over_ = false;
  std::atomic<size_t> arrived_ = 0;
  std::atomic<int64_t> round_ = 0;
};

using Arrays = std::vector<std::vector<double>>;  // one for each thread

void share(Arrays& arrays, size_t thread, Rounds& rounds) {
  arrays[thread].resize(kSharedWords);
  for (size_t turn = thread; rounds.next(); ++turn) {
    double* words = arrays[turn % arrays.size()].data();
    for (size_t i = 0; i < kSharedWords; ++i) words[i] += 1;
  }
}

void stream(Arrays& arrays, size_t thread, Rounds& rounds) {
  arrays[thread].assign(3 * kOwnWords, 1);  // the first touch puts it near this thread
  double* words = arrays[thread].data();
  while (rounds.next()) {
    for (size_t i = 0; i < kOwnWords; ++i)
      words[i] = words[kOwnWords + i] + 3 * words[2 * kOwnWords + i];
  }
}

void move_to(std::string_view slot) {
  const Result<CpuSet> cpus = CpuSet::parse(slot);
  require(cpus && sched_setaffinity(0, cpus->words().size_bytes(),
                                    reinterpret_cast<const cpu_set_t*>(cpus->words().data())) == 0,
          fmt::format("cannot run on the CPUs {} of BINDD_SLOTS", quote(slot)));
}

}  // namespace
}  // namespace bindd

int main(int argc, char** argv) {
  using namespace bindd;
  const std::string_view kind = argc == 3 ? argv[1] : "";
  const Result<int64_t> length = parse_integer(argc == 3 ? argv[2] : "", 1, INT32_MAX);
  require(length && (kind == "sharing" || kind == "memory"),
          "usage: gain_work sharing|memory MILLISECONDS");

  const std::vector<std::string_view> slots = split(environment("BINDD_SLOTS"), ';');
  Arrays arrays(slots.size());
  Rounds rounds(slots.size(), std::chrono::milliseconds(*length));
  std::vector<std::thread> threads;
  threads.reserve(slots.size());
  for (size_t thread = 0; thread < slots.size(); ++thread) {
    threads.emplace_back([&, thread] {
      move_to(slots[thread]);
      (kind == "sharing" ? share : stream)(arrays, thread, rounds);
    });
  }
  for (std::thread& thread : threads) thread.join();
  const size_t bytes = arrays.size() * arrays.front().size() * sizeof(double);
  fmt::print("{}\n", static_cast<double>(bytes) * rounds.per_second() / 1e9);
}
