// The service in virtual time, on a described host, with a fake store and kernel.
#pragma once

#include <gtest/gtest.h>

#include "agent/api/decode.h"
#include "agent/service/service.h"
#include "tests/unit/agent/fakes.h"

namespace bindd {

inline constexpr Milliseconds kHour = 3'600'000;

class ServiceFixture : public testing::Test {
 protected:
  using Texts = std::vector<std::string>;

  void start(std::string_view topology, std::string_view config = "{}") {
    site_.emplace(*parse_config(config), HostState{.host = *parse_topology_string(topology)});
    store_ = {};
    restart();
  }

  // As after a kill: only the store and the kernel remain.
  void restart() {
    service_ = std::make_unique<Service>(
        *site_, Backends{store_, kernel_, kernel_, controllers_},
        [this](Severity, const std::string& line) { log_ += line + '\n'; });
    service_->recover(now_);
  }

  // The answer's CPUs, or the error's short name, or "queued".
  std::string call(std::string_view method, std::string_view parameters, uid_t uid = 0) {
    const Caller caller{.uid = uid, .privileged = uid == 0, .process = ProcessId{pid_, 1}};
    service_->catch_up(now_);
    const Response response =
        service_->handle({++ticket_, caller, call_id_, now_}, method,
                         *parse_json_object(fmt::format("{{{}}}", parameters)), now_);
    if (const auto* wanted = std::get_if<Reported>(&response))
      return brief(read_all({service_->report(now_, [] { return true; }), wanted->brief}));
    if (const auto* unfinished = std::get_if<Unfinished>(&response))
      return brief(unfinished->go_on([] { return true; }).value());
    if (std::holds_alternative<Postponed>(response)) return "postponed";
    return std::holds_alternative<Queued>(response) ? "queued" : brief(std::get<Reply>(response));
  }

  static Reply read_all(HostReport::Reader reader) {
    Reply reply;
    while (!reader.read(reply.parameters)) {
    }
    return reply;
  }

  std::string brief(const Reply& reply) {
    last_ = reply.parameters;
    if (!reply.error.empty()) return reply.error.substr(reply.error.rfind('.') + 1);
    return ObjectReader(*parse_json_object(last_), "").text("cpus").value_or("");
  }

  std::string acquire(std::string_view job, std::string_view more = "", uid_t uid = 0) {
    return call("Acquire", fmt::format(R"("job":"{}"{}{})", job, more.empty() ? "" : ",", more),
                uid);
  }

  std::string on(std::string_view method, std::string_view job, uid_t uid = 0) {
    return call(method, fmt::format(R"("job":"{}")", job), uid);
  }

  std::string attach(std::string_view job, int pid, uid_t uid = 0) {
    return call("Attach", fmt::format(R"("job":"{}","pid":{})", job, pid), uid);
  }

  template <typename Answer = Grant>
  Answer last() const {
    return *decode_answer<Answer>(*parse_json_object(last_));
  }
  bool last_has(std::string_view text) const { return last_.find(text) != std::string::npos; }

  HostStatus status() {
    call("Status", "");
    return last<HostStatus>();
  }
  std::string free() { return status().free.to_string(); }

  // "a 0-1 running", for each job.
  Texts jobs() {
    Texts lines;
    for (const Grant& job : status().jobs)
      lines.push_back(fmt::format("{} {} {}", job.job, job.cpus, to_string(job.state)));
    return lines;
  }

  // The answers that waiters get once this much time has passed.
  Texts pass(Milliseconds time = 0, const HasTime& has_time = [] { return true; }) {
    now_ = now_ + time;
    service_->catch_up(now_);
    Texts answers;
    for (const LateAnswer& answer : service_->advance(now_, [](Ticket) { return false; }, has_time))
      answers.push_back(brief(answer.reply.value()));
    return answers;
  }

  // Call it before start().
  template <typename Fake>
  Fake& add_controller() {
    return static_cast<Fake&>(*controllers_.emplace_back(std::make_unique<Fake>()));
  }

  FakeStore store_;
  std::vector<std::unique_ptr<Controller>> controllers_;
  FakeKernel& kernel_ = add_controller<FakeKernel>();
  std::optional<Site> site_;
  std::unique_ptr<Service> service_;
  Moment now_{1'800'000'000'000, 1000};
  int pid_ = 1;
  CallId call_id_ = 0;
  Ticket ticket_ = 0;
  std::string last_;
  std::string log_;
};

}  // namespace bindd
