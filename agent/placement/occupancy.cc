#include "agent/placement/occupancy.h"

#include "agent/placement/view/filter.h"

namespace bindd {
namespace {

// Changes the counters of every unit that a domain is: one for each of its levels and kinds.
template <typename Counters>
void count_domain(Counters& counters, const Domain& domain, unsigned kinds, int change) {
  for (; kinds != 0; kinds &= kinds - 1) {
    auto& of_kind = counters[std::countr_zero(kinds)];
    for (unsigned levels = domain.levels; levels != 0; levels &= levels - 1) {
      of_kind[std::countr_zero(levels)] += change;
    }
  }
}

}  // namespace

Result<> check_site_filter(const Topology& topology, std::string_view filter) {
  Bitmap masked(topology);
  if (apply_filter(topology, filter, masked)) return Done{};
  return invalid(filter_mismatch(topology, filter));
}

Occupancy::Site::Site(std::shared_ptr<const Topology> host, SiteRules site_rules)
    : topology(std::move(host)),
      rules(std::move(site_rules)),
      withheld(*topology, rules.offline | rules.isolated | topology->whole_cores(rules.reserved)),
      masked(*topology),
      grantable{masked, masked} {
  // A filter for another host never fits, whether it is the site's or a request's.
  if (!apply_filter(*topology, rules.filter, masked))
    masked.set(threads_of(topology->domains()[0]));

  for (int position = 0; position < topology->thread_count(); ++position) {
    if (withheld.test(position)) continue;
    const int kind = std::countr_zero(topology->core_at(position).kinds);
    grantable[kind].set(position);
    if (!masked.test(position)) ++capacity[kind][kThread];
  }
  any_grantable = grantable[0];
  any_grantable |= grantable[1];
  for (const Domain& domain : topology->domains()) {
    kinds_granted.push_back((grantable[0].any(domain) ? bit(CoreKind::kPower) : 0) |
                            (grantable[1].any(domain) ? bit(CoreKind::kEfficiency) : 0));
    if (!masked.any(domain)) count_domain(capacity, domain, kinds_granted.back(), +1);
  }
}

Occupancy::Occupancy(std::shared_ptr<const Topology> topology, const SiteRules& rules)
    : site_(std::make_shared<const Site>(std::move(topology), rules)) {
  release_all();
}

// For a thread that is about to become busy, or has just ceased to be: it, and each domain above it
// that has no busy thread, stops or starts being available.
[[gnu::always_inline]] inline void Occupancy::count_idle_units_around(int position, int change) {
  const Domain* root = topology().domains().data();
  const Domain* domain = &topology().core_at(position);
  if (!site_->withheld.test(position))
    available_[std::countr_zero(domain->kinds)][kThread] += change;
  for (; !busy_.any(*domain); domain -= domain->up) {
    count_domain(available_, *domain, site_->kinds_granted[domain - root], change);
    if (domain == root) break;
  }
}

void Occupancy::hold(const CpuSet& cpus) {
  for (const int cpu : cpus) {
    const int position = topology().position_of(cpu);
    if (position < 0) continue;
    held_.set(position);
    if (busy_.test(position)) continue;
    count_idle_units_around(position, -1);
    busy_.set(position);
  }
}

void Occupancy::release(const CpuSet& cpus) {
  for (const int cpu : cpus) {
    const int position = topology().position_of(cpu);
    if (position < 0 || !held_.test(position)) continue;
    held_.reset(position);
    if (site_->masked.test(position)) continue;
    busy_.reset(position);
    count_idle_units_around(position, +1);
  }
}

void Occupancy::release_all() {
  held_ = Bitmap(topology());
  busy_ = site_->masked;
  available_ = site_->capacity;
}

CpuSet Occupancy::free() const { return topology().cpus() - held() - withheld(); }

}  // namespace bindd
