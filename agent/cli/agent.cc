#include "agent/cli/agent.h"

#include <unistd.h>

#include "agent/base/text.h"
#include "agent/cli/flags.h"
#include "agent/cli/output.h"
#include "agent/cli/user_agent.h"
#include "agent/client/backoff.h"

namespace bindd::cli {
namespace {

// Long enough for a restart. A socket that stays deaf for longer was left by a dead agent.
constexpr Milliseconds kRestartTime = 2000;

bool is_unreachable(const Error& error) { return error.kind == ErrorKind::kUnreachable; }

bool caller_is_bound(Client& agent) {
  const Result<json::object> grant = agent.call("Status", {{"mine", true}});
  return grant && !text_at(*grant, "cpus").empty() && !grant->contains("unbound");
}

Milliseconds timeout_of(const json::object& parameters) {
  return static_cast<Milliseconds>(parameters.at("timeout").as_double() * 1000);
}

}  // namespace

Result<Agent> Agent::connect() {
  Agent agent;
  BINDD_ASSIGN(agent.deadline_, parse_duration(FLAGS_deadline).context("-deadline"));
  if (agent.deadline_ == 0) return invalid("-deadline: it must be more than 0 seconds");
  if (given("socket") && FLAGS_socket.empty()) return invalid("-socket: the path is empty");
  agent.socket_ = FLAGS_socket.empty() ? default_socket_path() : FLAGS_socket;

  const Milliseconds start = steady_now();
  const Result<> opened = agent.open(start + agent.deadline_);
  if (FLAGS_user && !(opened && caller_is_bound(*agent.client_))) {
    BINDD_ASSIGN(agent.socket_, user_agent_socket());
    agent.own_ = true;
    BINDD_TRY(agent.open(steady_now() + agent.deadline_));
  } else if (!opened) {
    if (access(agent.socket_.c_str(), F_OK) != 0) {
      return Error{
          opened.error().kind,
          fmt::format("{}; start bindd, or use -user for your own agent", opened.error().message)};
    }
    BINDD_TRY(agent.reopen(start + (given("deadline") ? agent.deadline_ : kRestartTime)));
  }
  return agent;
}

Result<> Agent::open(Milliseconds until) {
  BINDD_ASSIGN(client_, own_ ? connect_user_agent(socket_, until)
                             : Client::connect(socket_, Backoff(until).left()));
  client_->set_timeout(deadline_);
  return Done{};
}

Result<> Agent::reopen(Milliseconds until) {
  for (Backoff backoff(until);;) {
    Result<> opened = open(until);
    if (opened || !is_unreachable(opened.error()) || !backoff.pause()) return opened;
  }
}

Result<json::object> Agent::call(std::string_view method, json::object parameters, bool more) {
  const bool queues = flag_at(parameters, "wait");
  const bool gives_up = queues && parameters.contains("timeout");
  const Backoff in_queue(steady_now() + (gives_up ? timeout_of(parameters) : 0));
  for (Backoff backoff(steady_now() + deadline_);;) {
    std::optional<Milliseconds> limit;
    if (!queues) limit = backoff.left();
    if (gives_up) limit = in_queue.left() + deadline_;
    client_->set_timeout(limit);

    const Milliseconds sent = steady_now();
    Result<json::object> answer = client_->call(method, parameters, more);
    const bool agent_spoke = answer || !client_->error_parameters().empty();
    if (agent_spoke || !is_unreachable(answer.error())) return answer;

    const Milliseconds waited = steady_now() - sent;
    if (limit && waited >= *limit) return answer;
    if (queues) backoff.extend(waited);
    if (!backoff.pause()) return answer;
    BINDD_TRY(reopen(steady_now() + backoff.left()));
    if (gives_up) parameters["timeout"] = static_cast<double>(in_queue.left()) / 1000;
  }
}

Result<json::object> call_agent(std::string_view method, json::object parameters) {
  BINDD_ASSIGN(Agent agent, Agent::connect());
  return agent.call(method, std::move(parameters));
}

Result<int> call_about_job(std::string_view method, std::initializer_list<const char*> others) {
  BINDD_ASSIGN(json::object parameters, job_parameters(others));
  BINDD_ASSIGN(const json::object grant, call_agent(method, std::move(parameters)));
  return print_grant(grant);
}

}  // namespace bindd::cli
