// A number that rises whenever Status would say something new, for watchers and for systemd. It
// also knows when each topic last changed, so that a watcher costs nothing while the news is of
// others.
#pragma once

#include <map>
#include <string>

#include "agent/service/events.h"

namespace bindd {

// What a watcher asks about.
struct Topic {
  enum class Kind { kHost, kFit, kJob };

  Kind kind = Kind::kHost;
  std::string job;
};

class Revision final : public Subscriber {
 public:
  explicit Revision(const Ledger& ledger) : ledger_(ledger) {}

  uint64_t number() const { return number_; }
  // The number at its last change. It must be watched.
  uint64_t of(const Topic& topic) const;
  void watch(const Topic& topic);
  void unwatch(const Topic& topic);

  void on_binding(const Event& event, const Binding& binding) override;
  void on_reservation(const Event& /*event*/, const Reservation& /*reservation*/) override {
    on_site();
  }
  void on_site() override { of_all_ = ++number_; }
  void on_notice() override { ++number_; }

 private:
  struct Watched {
    int watchers = 0;
    uint64_t number = 0;
  };

  const Ledger& ledger_;
  uint64_t number_ = 0;
  uint64_t of_all_ = 0;
  uint64_t of_fit_ = 0;
  std::map<std::string, Watched> jobs_;  // by id
};

}  // namespace bindd
