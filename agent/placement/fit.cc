#include "agent/placement/fit.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "agent/base/text.h"
#include "agent/placement/view/view.h"

namespace bindd {
namespace {

// The domain of `level` around `index`, or -1.
int domain_around(std::span<const Domain> domains, int index, Level level) {
  for (; (domains[index].levels & bit(level)) == 0; index -= domains[index].up) {
    if (index == 0) return -1;
  }
  return index;
}

// Element k is the sum of the k largest.
std::vector<int> sums_of_largest(std::vector<int> counts) {
  std::ranges::sort(counts, std::greater());
  counts.insert(counts.begin(), 0);
  std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return counts;
}

int fewest_that_hold(const std::vector<int>& sums, int size) {
  return static_cast<int>(std::ranges::lower_bound(sums, size) - sums.begin());
}

int total_of(const std::vector<int>& counts) { return std::reduce(counts.begin(), counts.end()); }

// The available power cores of each L3 cache, by socket. The socket with the most comes first.
class CoresBySocket {
 public:
  CoresBySocket(const Occupancy& occupancy, const Bitmap& busy) {
    const Request cores;
    const View view(occupancy, cores, busy);
    const Level socket_level = view.topology().level_for('S');
    const Level cache_level = view.topology().level_for('X');
    std::map<int, std::map<int, int>> found;
    view.for_each_offer(view.everything(), [&](const Offer& core) {
      ++found[domain_around(view.domains(), core.domain, socket_level)]
             [domain_around(view.domains(), core.domain, cache_level)];
      return true;
    });
    for (const auto& socket : found) {
      std::vector<int>& caches = sockets_.emplace_back();
      for (const auto& cache : socket.second) caches.push_back(cache.second);
    }
    std::ranges::stable_sort(sockets_, std::greater(), total_of);
  }

  int size() const { return static_cast<int>(sockets_.size()); }

  std::vector<int> socket_sums() const {
    std::vector<int> totals(sockets_.size());
    std::ranges::transform(sockets_, totals.begin(), total_of);
    return sums_of_largest(std::move(totals));
  }

  // Of the caches in `count` sockets from `first` on.
  std::vector<int> cache_sums(int first, int count) const {
    std::vector<int> caches;
    for (const std::vector<int>& socket : std::span(sockets_).subspan(first, count)) {
      caches.insert(caches.end(), socket.begin(), socket.end());
    }
    return sums_of_largest(std::move(caches));
  }

 private:
  std::vector<std::vector<int>> sockets_;
};

}  // namespace

std::string to_string(FitMeasure measure) {
  const std::string unit = to_string(measure.unit);
  return measure.within == 0 ? unit : fmt::format("{}_in_{}", unit, measure.within);
}

std::span<const FitMeasure> all_measures() {
  static const std::vector<FitMeasure> measures = [] {
    std::vector<FitMeasure> all;
    for (const Unit unit : all_units()) all.push_back({unit});
    for (const Unit unit : {Unit{'T'}, Unit{'C'}, Unit{'C', CoreKind::kEfficiency}, Unit{'X'}}) {
      for (const char within : {'X', 'N', 'S'}) {
        if (within != unit.level) all.push_back({unit, within});
      }
    }
    return all;
  }();
  return measures;
}

int count_available(const Occupancy& occupancy, FitMeasure measure) {
  if (measure.within == 0) return occupancy.available(measure.unit);
  const Request request{.unit = measure.unit};
  const View view(occupancy, request, occupancy.busy());
  const Level level = view.topology().level_for(measure.within);
  int most = 0;
  int count = 0;
  int last_home = -1;
  view.for_each_offer(view.everything(), [&](const Offer& offer) {
    const Range cores = view.cores_of(offer);
    const int home = domain_around(view.domains(), cores.first, level);
    if (home < 0 || cores.end > home + view.domains()[home].size) return true;
    count = std::exchange(last_home, home) == home ? count + 1 : 1;
    most = std::max(most, count);
    return true;
  });
  return most;
}

CpuSet unsplit_sizes(const Occupancy& occupancy) {
  const CoresBySocket idle(occupancy, occupancy.masked());
  const CoresBySocket now(occupancy, occupancy.busy());
  const std::vector<int> idle_sockets = idle.socket_sums();
  const std::vector<int> idle_caches = idle.cache_sums(0, idle.size());

  CpuSet sizes;
  // Adds the sizes that need just `count` sockets, and that those from `first` on can hold.
  const auto add_sizes = [&](int first, int count) {
    const std::vector<int> sums = now.cache_sums(first, count);
    const int largest = std::min(sums.back(), idle_sockets[count]);
    for (int size = idle_sockets[count - 1] + 1; size <= largest; ++size) {
      if (fewest_that_hold(sums, size) <= fewest_that_hold(idle_caches, size)) sizes.insert(size);
    }
  };
  for (int socket = 0; socket < now.size(); ++socket) add_sizes(socket, 1);
  // Trying every choice of several sockets could only add sizes, at a great cost.
  for (int count = 2; count <= now.size(); ++count) add_sizes(0, count);
  return sizes;
}

UnitSize largest_unit(const Occupancy& occupancy, Unit unit) {
  const Request request{.unit = unit};
  const View view(occupancy, request, occupancy.masked());
  UnitSize largest;
  view.for_each_offer(view.everything(), [&](const Offer& offer) {
    const Range cores = view.cores_of(offer);
    const auto granted = std::ranges::count_if(
        view.domains().subspan(cores.first, cores.size()),
        [&](const Domain& domain) { return domain.is_core() && view.grantable().any(domain); });
    largest.cores = std::max(largest.cores, static_cast<int>(granted));
    largest.threads = std::max(largest.threads, view.grantable().count(offer.threads));
    return true;
  });
  return largest;
}

Need need_of(const Request& request) {
  // No one measure bounds cores of either kind, which a scheduler counts by itself.
  if (request.amount == 0 || request.either_kind) return {};
  const Unit unit = request.unit;
  Need need{.terms = {{{unit}, units_needed(request)}},
            .has_shape = unit != Unit{'C'} && unit != Unit{'T'}};
  if (request.soft) return need;

  const FitMeasure within{unit, request.within};
  if (request.within != 0 && std::ranges::count(all_measures(), within) > 0) {
    need.terms.push_back({within, request.amount == kAll ? 1 : request.amount});
  }
  // Each slot's window opens at an idle domain, which it uses up if it takes the first units.
  if (std::string_view("XNS").find(request.start) != std::string_view::npos &&
      request.start != unit.level) {
    const bool takes_the_first = request.strategy == Strategy::kPack && request.near.empty() &&
                                 request.gpus == 0 && request.amount != kAll &&
                                 request.within == 0 && !request.prefer && !request.prefer_idle &&
                                 level_of(unit.level) <= kCore;
    need.terms.push_back({{{request.start, unit.kind}}, takes_the_first ? set_count(request) : 1});
  }
  need.has_shape |= need.terms.size() > 1;
  return need;
}

}  // namespace bindd
