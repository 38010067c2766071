// The host as one request sees it: which threads are busy for the request, in its sort order.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "agent/placement/bitmap.h"
#include "agent/placement/place.h"
#include "agent/placement/view/sort.h"

namespace bindd {

// An available unit.
struct Offer {
  int domain;     // an index into View::domains(); for a thread, its core
  Range threads;  // Only the grantable threads in this range are granted.
};

// `never` is judged on the idle host.
enum class Load { kPresent, kIdle };

// Whether the site's cores_per_gpu keeps cores from this request.
bool is_kept_from_gpus(const Occupancy& occupancy, const Request& request, const Scope& scope);
// The GPUs of the pool that nobody holds.
GpuSet free_gpus(const Topology& topology, const Scope& scope, Load load);
// The threads that jobs hold, that the site masks or keeps, or that the request's filter and pool
// exclude. Returns nothing if the filter is not this host's.
std::optional<Bitmap> busy_for(const Occupancy& occupancy, const Request& request,
                               const Scope& scope, Load load);

class View {
 public:
  // The view keeps references to all three arguments.
  View(const Occupancy& occupancy, const Request& request, const Bitmap& busy);

  const Topology& topology() const { return topology_; }
  const Request& request() const { return request_; }
  const Bitmap& busy() const { return busy_; }
  const Bitmap& grantable() const { return grantable_; }
  Level unit_level() const { return level_; }
  std::span<const Domain> domains() const { return domains_; }
  // The window that leaves nothing out. A window is a range of domains().
  Range everything() const { return {0, domains_[0].size}; }

  // From the first to the last core that an offer grants, as a range of domains().
  Range cores_of(const Offer& offer) const;
  int count_offers(Range window) const;

  void grant(const Offer& offer, CpuSet& cpus) const {
    const int* cpu_at = topology_.cpu_order().data();
    for (int position = offer.threads.first; position < offer.threads.end; ++position) {
      if (grantable_.test(position)) cpus.insert(cpu_at[position]);
    }
  }

  // Calls `visit(offer)` for the available units of the window in order, while it returns true.
  template <typename Visit>
  void for_each_offer(Range window, Visit visit) const {
    const uint8_t unit = bit(level_ == kThread ? kCore : level_);
    for (int index = 0; index < window.end;) {
      const Domain& domain = domains_[index];
      const int end = index + domain.size;
      const bool in_window = end > window.first;
      if (in_window && (domain.levels & unit) != 0) {
        if (!visit_unit(index, window, visit)) return;
      } else if (in_window && (domain.below & unit) != 0 && !busy_.all(domain)) {
        if (!domain.flat || level_ == kThread) {
          ++index;
          continue;
        }
        const Range cores{std::max(index + 1, window.first), std::min(end, window.end)};
        if (!visit_cores(domain, cores, visit)) return;
      }
      index = end;
    }
  }

 private:
  bool is_available(const Domain& unit) const { return !busy_.any(unit) && grantable_.any(unit); }

  // Most of a host is cores side by side, and this loop is all that they need.
  template <typename Visit>
  bool visit_cores(const Domain& parent, Range cores, Visit& visit) const {
    const auto visit_those = [&](auto is_offered) {
      const Domain* core = domains_.data() + cores.first;
#pragma GCC unroll 4
      for (int index = cores.first; index < cores.end; ++index, ++core) {
        if (is_offered(*core) && !visit(Offer{index, threads_of(*core)})) return false;
      }
      return true;
    };
    if (parent.mask == 0)
      return visit_those([&](const Domain& core) { return is_available(core); });
    return visit_those(
        [busy = busy_.word_of(parent), grantable = grantable_.word_of(parent)](const Domain& core) {
          return (busy & core.mask) == 0 && (grantable & core.mask) != 0;
        });
  }

  template <typename Visit>
  bool visit_unit(int index, Range window, Visit& visit) const {
    const Offer offer{index, threads_of(domains_[index])};
    if (level_ == kThread) {
      for (int at = offer.threads.first; at < offer.threads.end; ++at) {
        if (!busy_.test(at) && grantable_.test(at) && !visit(Offer{index, {at, at + 1}}))
          return false;
      }
      return true;
    }
    if (!is_available(domains_[index])) return true;
    const Range cores = cores_of(offer);
    return cores.first < window.first || cores.end > window.end || visit(offer);
  }

  const Topology& topology_;
  const Request& request_;
  const Bitmap& busy_;
  const Bitmap& grantable_;
  Level level_;
  SortedDomains sorted_;
  std::span<const Domain> domains_;
};

}  // namespace bindd
