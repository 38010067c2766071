#include "agent/service/report/history.h"

#include <algorithm>

#include "agent/enforce/usage.h"
#include "agent/placement/devices/locality.h"

namespace bindd {
namespace {

// No more go into one answer, so that the agent can make grants in between.
constexpr int kHistoryPage = 64;

// A caller sees another user's command only where its own /proc would show it.
class CommandViewer {
 public:
  explicit CommandViewer(const Caller& caller)
      : uid_(caller.uid),
        sees_all_(caller.privileged || (caller.process && sees_all_processes(*caller.process))) {}

  std::string shown(std::string command, uid_t user) const {
    return sees_all_ || user == uid_ ? std::move(command) : "";
  }

 private:
  uid_t uid_;
  bool sees_all_;
};

Grant as_grant(EndedBinding ended, const Topology& topology, const CommandViewer& viewer) {
  Grant grant{{.cpus = ended.cpus,
               .slots = std::move(ended.slots),
               .mems = ended.mems,
               .topology = topology.to_string(ended.cpus),
               .binding = std::move(ended.binding),
               .parent = std::move(ended.parent)},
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
  grant.usage = {ended.queued, viewer.shown(std::move(ended.command), ended.command_user),
                 ended.cpu_time, ended.held_time};
  return grant;
}

}  // namespace

void History::recover() {
  for (const auto& [grant, binding] : ledger_.bindings()) meter_.recover(binding);
}

void History::on_binding(const Event& event, const Binding& binding) {
  if (event.kind == Event::Kind::kProcessesChanged) meter_.note_processes(binding);
  if (event.is_ending()) record(binding);
}

void History::record(const Binding& binding) {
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
                     .command = std::move(usage.command),
                     .command_user = usage.command_user,
                     .cpu_time = usage.cpu_time};
  if (usage.cpu_time) ended.held_time = binding.held_time(now_);
  if (binding.allocation.slots.size() > 1) {
    for (const Resources& slot : binding.allocation.slots) ended.slots.push_back(slot.cpus);
  }
  // A parent that ends with it has left the ledger, and find() takes its id from its own record.
  const Holding* above = ledger_.find_holding(binding.drawn_from());
  ended.parent = above ? above->key.id : binding.request().parent;
  file_.add(ended);
}

EndedJobs History::find(const HistoryCall& call, const Caller& caller, const Topology& topology) {
  const CommandViewer viewer(caller);
  const JobName& name = call.job;
  const int most = std::min(call.last.value_or(kHistoryPage), kHistoryPage);
  EndedJobs found;
  std::map<GrantNumber, std::string> ids;
  file_.read(name.id, call.before, [&](EndedBinding ended) {
    ids[ended.grant] = ended.job;
    if (const auto above = ids.find(ended.parent_grant); above != ids.end() && ended.parent.empty())
      ended.parent = above->second;
    if (ended.source == name.source.value_or(ended.source) &&
        ended.creator == name.creator.value_or(ended.creator)) {
      found.jobs.push_back(as_grant(std::move(ended), topology, viewer));
    }
    return std::ssize(found.jobs) < most;
  });
  return found;
}

UsageOfJobs History::usage(const UsageCall& call, const Caller& caller) {
  const CommandViewer viewer(caller);
  UsageOfJobs found;
  for (const GrantNumber grant : call.grants) {
    const Binding* binding = ledger_.find(grant);
    if (!binding) continue;
    Usage read = meter_.read(*binding);
    JobUsage usage{.command = viewer.shown(std::move(read.command), read.command_user),
                   .cpu_time = read.cpu_time};
    if (read.cpu_time) usage.held_time = binding->held_time(now_);
    if (binding->queued > 0) usage.queued = binding->queued;
    found.jobs.push_back({grant, std::move(usage)});
  }
  return found;
}

}  // namespace bindd
