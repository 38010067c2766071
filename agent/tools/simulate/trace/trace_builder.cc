#include "agent/tools/simulate/trace/trace_builder.h"

#include <algorithm>

#include "agent/base/text.h"

namespace bindd {

void TraceBuilder::add(Row row, int64_t line) {
  TraceJob job{.line = line};
  if (const auto unusable = interpret(row, job)) {
    skip(*unusable, line);
    return;
  }
  if (!row.request.empty()) {
    const auto [known, is_new] =
        request_numbers_.try_emplace(row.request.to_string(), trace_.requests.size());
    if (is_new) trace_.requests.push_back(std::move(row.request));
    job.request = known->second;
  }
  trace_.jobs.push_back(job);
}

void TraceBuilder::add_once(Row row, int64_t line) {
  const std::string_view id = row.known(TraceField::kId);
  const bool has_ended = !row.has(TraceField::kEnd) || !row.known(TraceField::kEnd).empty();
  const size_t key = std::hash<std::string>()(
      fmt::format("{}|{}|{}", id, row.known(TraceField::kSubmit), row.known(TraceField::kStart)));
  if (id.empty() || !has_ended || seen_.insert(key).second) {
    add(std::move(row), line);
  } else {
    skip({"a job that an earlier row has", quote(id)}, line);
  }
}

void TraceBuilder::retract(const Unusable& why, std::span<const int64_t> lines) {
  std::erase_if(trace_.jobs, [&](const TraceJob& job) {
    const bool is_meant = std::ranges::binary_search(lines, job.line);
    if (is_meant) skip(why, job.line);
    return is_meant;
  });
}

void TraceBuilder::ignore_key(std::string_view key, int64_t line) {
  constexpr size_t kMostNamed = 100;
  const auto& named = trace_.ignored.entries();
  const std::string reason = "the key " + quote(key);
  if (std::ranges::count(named, reason, &Tally::Entry::reason) > 0) {
    trace_.ignored.add(reason, line);
  } else if (named.size() >= kMostNamed) {
    trace_.ignored.add("other keys", line, quote(key));
  } else {
    std::vector<std::string_view> keys = {"submit", "runtime", "cpus", "binding"};
    for (const RequestField& field : request_fields()) keys.push_back(field.name);
    const std::string_view meant = nearest(key, keys);
    trace_.ignored.add(reason, line, meant.empty() ? "" : fmt::format("did you mean {}?", meant));
  }
}

Trace TraceBuilder::finish() && {
  if (!std::ranges::is_sorted(trace_.jobs, {}, &TraceJob::submit)) {
    std::ranges::stable_sort(trace_.jobs, {}, &TraceJob::submit);
  }
  return std::move(trace_);
}

}  // namespace bindd
