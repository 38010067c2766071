#include "agent/tools/simulate/replay/meter.h"

namespace bindd {

Meter::Awake::Awake(Domains division, int hosts)
    : domains(std::move(division)), jobs(static_cast<size_t>(hosts) * domains.count()) {}

void Meter::Awake::add(int host, const CpuSet& touched, int change) {
  for (const int domain : touched) {
    int& count = jobs[static_cast<size_t>(host) * domains.count() + domain];
    if (count == 0 || count + change == 0) now += change;
    count += change;
  }
}

Meter::Meter(const Occupancy& idle, int hosts)
    : cores_(Domains::cores(idle)),
      caches_(Domains::by_letter(idle, "XS")),
      sockets_(Domains::by_letter(idle, "S"), hosts),
      dies_(Domains::dies(idle), hosts),
      all_threads_(int64_t{hosts} * idle.free().size()) {}

void Meter::let_pass(Milliseconds time) {
  const auto length = static_cast<double>(time);
  span_ += time;
  held_integral_ += length * static_cast<double>(held_threads_);
  for (Awake* awake : {&sockets_, &dies_})
    awake->integral += length * static_cast<double>(awake->now);
}

void Meter::hold(int host, const CpuSet& cpus, CoreKind kind, Fit& fit) {
  const int threads = cpus.size();
  const CpuSet sockets = sockets_.domains.touched_by(cpus);
  held_threads_ += threads;
  sockets_.add(host, sockets, 1);
  dies_.add(host, dies_.domains.touched_by(cpus), 1);
  fit.cores += cores_.touched_by(cpus).size();
  fit.split_l3 |= caches_.touched_by(cpus).size() > caches_.fewest_for(threads, kind);
  fit.crossed_sockets |= sockets.size() > sockets_.domains.fewest_for(threads, kind);
}

void Meter::release(int host, const CpuSet& cpus) {
  held_threads_ -= cpus.size();
  for (Awake* awake : {&sockets_, &dies_}) awake->add(host, awake->domains.touched_by(cpus), -1);
}

void Meter::report(Outcome& outcome) const {
  const auto mean = [&](double integral) {
    return span_ > 0 ? integral / static_cast<double>(span_) : 0;
  };
  outcome.span = span_;
  outcome.utilisation =
      all_threads_ > 0 ? mean(held_integral_) / static_cast<double>(all_threads_) : 0;
  outcome.sockets = std::ssize(sockets_.jobs);
  outcome.sockets_awake = mean(sockets_.integral);
  outcome.dies = std::ssize(dies_.jobs);
  outcome.dies_awake = mean(dies_.integral);
}

}  // namespace bindd
