// Which threads of a host are held or withheld: a bitmap and a few counters.
#pragma once

#include <memory>
#include <string>

#include "agent/model/cpu_set.h"
#include "agent/model/request.h"
#include "agent/model/topology.h"

namespace bindd {

// What the site and the kernel keep from every job.
struct SiteRules {
  CpuSet offline;
  CpuSet isolated;
  CpuSet reserved;     // withholds every core that it touches
  std::string filter;  // empty, "first_core" or a topology string
};

// Fails if the filter is malformed or is not of this host's shape.
Result<> check_site_filter(const Topology& topology, std::string_view filter);

// Cheap to copy. CPUs that the topology lacks are ignored everywhere.
class Occupancy {
 public:
  explicit Occupancy(std::shared_ptr<const Topology> topology, const SiteRules& rules = {});

  // Holding a held CPU, or releasing a free one, changes nothing.
  void hold(const CpuSet& cpus);
  void release(const CpuSet& cpus);
  void release_all();

  const Topology& topology() const;
  const SiteRules& rules() const;
  CpuSet held() const;
  CpuSet withheld() const;
  // Neither held nor withheld.
  CpuSet free() const;
  // How many of this unit a plain request could have now.
  int available(Unit unit) const;
};

}  // namespace bindd
