// Runs the site's verifier beside the event loop. Each user gets a few runs at a time, and each run
// has a deadline.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "agent/base/file.h"
#include "agent/config/config.h"
#include "agent/daemon/event_loop.h"
#include "agent/service/call.h"

namespace bindd {

class Verifier {
 public:
  using Deliver = std::function<void(Ticket, Ruling)>;

  Verifier(EventLoop& loop, Deliver deliver) : loop_(loop), deliver_(std::move(deliver)) {}
  Verifier(const Verifier&) = delete;
  Verifier& operator=(const Verifier&) = delete;
  ~Verifier();

  void ask(Ticket ticket, uid_t user, const VerifierConfig& config, std::string question);
  // Call this when the ruling is no longer wanted.
  void cancel(Ticket ticket);
  // Starts the waiting runs that there is room for. This may deliver a ruling.
  void start_due();

 private:
  // A pipe from the verifier, and what has come through it.
  struct Stream {
    UniqueFd pipe;
    std::string text;
    EventSource reading;

    void read_some();
    void close();
  };
  struct Run {
    Ticket ticket = 0;
    uid_t user = 0;
    VerifierConfig config;
    std::string question;
    pid_t pid = 0;
    std::optional<int> status;  // set once the verifier has exited
    bool answered = false;
    Stream output;
    Stream errors;
    UniqueFd process;
    EventSource exit;
    EventSource deadline;
  };
  using Runs = std::list<Run>;

  Result<> start(Runs::iterator run);
  void answer(Run& run, Ruling ruling);
  Result<UniqueFd> open_stream(Stream& stream, Runs::iterator run);
  void conclude_if_done(Runs::iterator run);
  void reap(Runs::iterator run);

  EventLoop& loop_;
  Deliver deliver_;
  Runs waiting_;
  Runs running_;
};

}  // namespace bindd
