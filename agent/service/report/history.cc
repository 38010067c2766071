#include "agent/service/report/history.h"

#include <algorithm>
#include <set>
#include <utility>

#include "agent/enforce/usage.h"
#include "agent/placement/devices/locality.h"

namespace bindd {
namespace {

Grant as_grant(EndedBinding ended, const Topology& topology, const Caller& caller) {
  Grant grant{{.cpus = ended.cpus,
               .slots = std::move(ended.slots),
               .mems = ended.mems,
               .topology = topology.to_string(ended.cpus),
               .binding = std::move(ended.binding),
               .parent = std::move(ended.parent),
               .mem_bytes = ended.mem_bytes},
              std::move(ended.job),
              ended.grant,
              ended.instance};
  if (grant.slots.empty() && !grant.cpus.empty()) grant.slots = {grant.cpus};
  for (const int gpu : gpu_numbers(topology, ended.gpus))
    grant.gpus.push_back(topology.gpu(gpu).names.front());
  grant.state = GrantState::kEnded;
  grant.enforcement = ended.enforcement;
  grant.uid = ended.uid;
  grant.creator = ended.creator;
  grant.parent_grant = ended.parent_grant;
  grant.source = std::move(ended.source);
  grant.since = ended.since;
  grant.ended = ended.ended;
  grant.ended_unseen = ended.ended_unseen;
  // The program may have wiped a password from its arguments after the agent had read them.
  if (!caller.privileged && caller.uid != ended.command_user) ended.command.clear();
  grant.usage = {ended.queued,    std::move(ended.command), ended.cpu_time,
                 ended.held_time, ended.peak_mem_bytes,     ended.oom_kills};
  return grant;
}

// The kernel may have counted any other job's memory for only a part of that job's life.
void add_memory_use(const Binding& binding, auto& record) {
  if (binding.allocation.memory == 0) return;
  const MemoryUse use = memory_use_of(binding.presence.cgroup.directory);
  record.peak_mem_bytes = use.peak;
  record.oom_kills = use.oom_kills;
}

}  // namespace

void History::begin_recovery(Moment now, Milliseconds last_seen) {
  now_ = now;
  down_since_ = std::min(last_seen, now.wall);
}

void History::end_recovery() {
  down_since_.reset();
  for (const auto& [grant, binding] : ledger_.bindings()) meter_.recover(binding);
}

void History::on_binding(const Event& event, const Binding& binding) {
  if (event.kind == Event::Kind::kProcessesChanged && !event.are_all_new)
    meter_.note_processes(binding);
  if (event.is_ending()) record(binding, event.cause);
}

void History::record(const Binding& binding, EndCause cause) {
  Usage usage = meter_.finish(binding);
  EndedBinding ended{.job = binding.key.id,
                     .grant = binding.grant,
                     .cpus = binding.cpus(),
                     .since = now_.wall_at(binding.since) / 1000,
                     .ended = now_.wall / 1000,
                     .binding = binding_word(binding.request()),
                     .mems = binding.allocation.mems,
                     .gpus = binding.gpus(),
                     .source = binding.key.source,
                     .uid = binding.owner,
                     .creator = binding.key.creator,
                     .parent_grant = binding.drawn_from(),
                     .instance = binding.request().instance,
                     .enforcement = binding.presence.enforcement,
                     .queued = binding.queued,
                     .command = std::move(usage.command.words),
                     .command_user = usage.command.user,
                     .cpu_time = usage.cpu_time,
                     .mem_bytes = binding.allocation.memory};
  add_memory_use(binding, ended);
  if (!down_since_) {
    if (usage.cpu_time) ended.held_time = binding.held_time(now_);
  } else if (cause == EndCause::kTtlRanOut) {
    ended.ended = (now_.wall + *binding.lifetime.expires - now_.since_boot) / 1000;
  } else {
    ended.ended = std::max(ended.since, *down_since_ / 1000);
    ended.ended_unseen = true;
  }
  if (binding.allocation.slots.size() > 1) {
    for (const Resources& slot : binding.allocation.slots) ended.slots.push_back(slot.cpus);
  }
  // A parent that ends with it has left the ledger, and find() takes its id from its own record.
  const Holding* above = ledger_.find_holding(binding.drawn_from());
  ended.parent = above ? above->key.id : binding.request().parent;
  file_.add(std::move(ended));
}

EndedJobs History::find(const HistoryCall& call, const Caller& caller, const Topology& topology) {
  EndedJobs found;
  std::map<GrantNumber, std::string> ids;
  for (EndedBinding& ended : file_.page(call)) {
    ids[ended.grant] = ended.job;
    if (const auto above = ids.find(ended.parent_grant); above != ids.end() && ended.parent.empty())
      ended.parent = above->second;
    found.jobs.push_back(as_grant(std::move(ended), topology, caller));
  }
  return found;
}

Unfinished History::usage(const UsageCall& call, const Caller& caller) {
  const bool sees_all = !caller.privileged && caller.process && sees_all_processes(*caller.process);
  std::set<GrantNumber> left(call.grants.begin(), call.grants.end());
  std::optional<UsageMeter::Reading> reading;
  UsageOfJobs found;
  return {[=, this](const HasTime& has_time) mutable -> std::optional<Reply> {
    do {
      if (reading) {
        if (meter_.go_on(*reading)) continue;
        JobUsage& usage = found.jobs.back().usage;
        usage.cpu_time = std::exchange(reading, std::nullopt)->cpu_time();
        if (!usage.cpu_time) usage.held_time.reset();
      }
      if (left.empty()) return to_reply(found);
      const Binding* binding = ledger_.find(left.extract(left.begin()).value());
      if (!binding) continue;
      reading = meter_.begin_reading(*binding);
      JobUsage usage{.held_time = binding->held_time(now_)};
      add_memory_use(*binding, usage);
      if (binding->queued > 0) usage.queued = binding->queued;
      // Another user sees only what that user's own /proc would show now.
      const JobCommand command = meter_.read_command(*binding);
      if (caller.privileged || caller.uid == command.user || (sees_all && command.is_current))
        usage.command = command.words;
      found.jobs.push_back({binding->grant, std::move(usage)});
    } while (has_time());
    return std::nullopt;
  }};
}

}  // namespace bindd
