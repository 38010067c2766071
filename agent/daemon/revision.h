// A number that rises whenever Status would say something new, for watchers and for systemd.
#pragma once

#include "agent/service/events.h"

namespace bindd {

class Revision final : public Subscriber {
 public:
  uint64_t number() const { return number_; }

  void on_binding(const Event& /*event*/, const Binding& /*binding*/) override { ++number_; }
  void on_reservation(const Event& /*event*/, const Reservation& /*reservation*/) override {
    ++number_;
  }
  void on_site() override { ++number_; }
  void on_notice() override { ++number_; }

 private:
  uint64_t number_ = 0;
};

}  // namespace bindd
