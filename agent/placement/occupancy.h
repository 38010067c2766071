// Which threads of a host are held or withheld: a bitmap and a few counters.
#pragma once

#include <array>
#include <memory>
#include <string>

#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"
#include "agent/placement/bitmap.h"

namespace bindd {

// What the site and the kernel keep from every job.
struct SiteRules {
  CpuSet offline;
  CpuSet isolated;
  CpuSet reserved;        // Every core that this set touches is withheld.
  std::string filter;     // empty, "first_core" or a topology string
  int cores_per_gpu = 0;  // Near each free GPU, this many cores are kept from jobs without GPUs.
};

// Fails if the filter is malformed or is not of this host's shape.
Result<> check_site_filter(const Topology& topology, std::string_view filter);

// An occupancy is cheap to copy. Every function ignores CPUs that the topology lacks.
class Occupancy {
 public:
  explicit Occupancy(std::shared_ptr<const Topology> topology, const SiteRules& rules = {});

  // Holding a held CPU, or releasing a free one, changes nothing.
  void hold(const CpuSet& cpus);
  void release(const CpuSet& cpus);
  void release_all();

  const Topology& topology() const { return *site_->topology; }
  const SiteRules& rules() const { return site_->rules; }
  CpuSet held() const { return held_.to_cpus(topology()); }
  CpuSet withheld() const { return site_->withheld.to_cpus(topology()); }
  // The CPUs that are neither held nor withheld.
  CpuSet free() const;
  // How many of this unit a plain request could have now.
  int available(Unit unit) const { return count(available_, unit); }
  // How many of this unit there would be if no job held anything.
  int capacity(Unit unit) const { return count(site_->capacity, unit); }
  // These overloads count in the request's own unit.
  int available(const Request& request) const { return count(available_, request); }
  int capacity(const Request& request) const { return count(site_->capacity, request); }

  // The threads that are held, or masked by the site's filter.
  const Bitmap& busy() const { return busy_; }
  // The threads that the site's filter masks.
  const Bitmap& masked() const { return site_->masked; }
  // The threads of this kind of core that are not withheld.
  const Bitmap& grantable(CoreKind kind) const { return site_->grantable[static_cast<int>(kind)]; }
  // The threads of both kinds of core that are not withheld.
  const Bitmap& grantable() const { return site_->any_grantable; }

 private:
  // Available units, by kind of core and by level.
  using Counters = std::array<std::array<int, kLevelCount>, 2>;

  // No job changes these facts, so the copies of an occupancy share them.
  struct Site {
    Site(std::shared_ptr<const Topology> host, SiteRules site_rules);

    std::shared_ptr<const Topology> topology;
    SiteRules rules;
    Bitmap withheld;
    Bitmap masked;
    std::array<Bitmap, 2> grantable;
    Bitmap any_grantable;
    std::vector<uint8_t> kinds_granted;  // by domain
    Counters capacity{};
  };

  int count(const Counters& counters, Unit unit) const {
    return counters[static_cast<int>(unit.kind)][topology().level_for(unit.level)];
  }
  int count(const Counters& counters, const Request& request) const {
    const Level level = topology().level_for(request.unit.level);
    return request.either_kind ? counters[0][level] + counters[1][level]
                               : count(counters, request.unit);
  }
  void count_idle_units_around(int position, int change);

  std::shared_ptr<const Site> site_;
  Bitmap held_;
  Bitmap busy_;
  Counters available_{};
};

}  // namespace bindd
