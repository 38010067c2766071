// `place -explain`: each stage in words, and what it leaves on the map.

#include <algorithm>
#include <map>
#include <utility>

#include "agent/base/layout.h"
#include "agent/base/text.h"
#include "agent/cli/output.h"
#include "agent/tools/status/views.h"

namespace bindd {
namespace {

class StageMaps {
 public:
  StageMaps(const HostDescription& host, std::span<const StageInfo> stages) : host_(host) {
    for (const StageInfo& stage : stages) {
      if (!stage.cpus) continue;
      if (stage.stage == "host") status_.free = *stage.cpus;
      if (stage.stage == "withheld") status_.withheld = status_.free - *stage.cpus;
    }
  }

  const CpuSet& not_held() const { return status_.free; }

  void sort_as(std::span<const int> order) {
    for (const int cpu : order) ranks_.try_emplace(cpu, ranks_.size());
  }

  // Each slot is drawn as a job of its own.
  void grant(std::span<const CpuSet> slots) {
    for (const CpuSet& slot : slots) {
      Grant& job = status_.jobs.emplace_back();
      job.grant = status_.jobs.size();
      job.cpus = slot;
    }
    marks_.update(status_);
  }

  // Nothing, if it looks as it last did.
  std::string draw(const CpuSet& left, const Screen& screen) {
    HostMap map = make_host_map(host_, status_, marks_, status_.free - left);
    for (HostMap::Row& row : map.rows) {
      std::ranges::stable_sort(row.cores, {}, [&](const auto& core) { return rank_of(core); });
    }
    std::ranges::stable_sort(map.rows, {}, [&](const auto& row) { return rank_of(row.cores[0]); });
    const std::string text = map_text(map, marks_, screen);
    return std::exchange(last_, text) == text ? "" : text;
  }

 private:
  size_t rank_of(const HostMap::Core& core) const {
    const auto rank = ranks_.find(core.threads.front().cpu);
    return rank == ranks_.end() ? 0 : rank->second;
  }

  const HostDescription& host_;
  HostStatus status_;
  Marks marks_;
  std::map<int, size_t> ranks_;
  std::string last_;
};

std::string stage_line(const StageInfo& stage, const Screen& screen) {
  if (!screen.is_terminal) return cli::labelled_line(stage.stage, stage.detail);
  constexpr int kLabelWidth = 13;
  std::string stand_in = count_of(stage.cpus ? stage.cpus->size() : 0, "thread");
  if (stage.stage != "grant") stand_in += stage.stage == "host" ? " not held" : " left";
  if (!stage.order.empty()) stand_in = "in this order";
  return hanging(pad_right(printable(stage.stage) + ' ', kLabelWidth),
                 printable(cli::abridged(stage.detail, stand_in)), screen.columns);
}

}  // namespace

std::string explanation_text(const HostDescription& host, std::span<const StageInfo> stages,
                             std::span<const CpuSet> slots, const Screen& screen) {
  StageMaps maps(host, stages);
  CpuSet left;
  std::string text;
  for (const StageInfo& stage : stages) {
    text += stage_line(stage, screen);
    if (!stage.cpus) continue;
    maps.sort_as(stage.order);
    // The grant is shown among what the strategy could choose from, and a preference rules nothing
    // out.
    if (stage.stage == "grant") {
      maps.grant(slots);
      // Later slots have other windows, and -bsoft reaches further.
      if (!left.contains(*stage.cpus)) left = maps.not_held();
    } else if (stage.stage != "prefer") {
      left = *stage.cpus;
    }
    const std::string map = maps.draw(stage.stage == "prefer" ? *stage.cpus : left, screen);
    if (!map.empty()) text += fmt::format("\n{}\n", map);
  }
  return text.empty() || text.ends_with("\n\n") ? text : text + '\n';
}

}  // namespace bindd
