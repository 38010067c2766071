// The character devices through which a host's GPUs are opened. Their numbers come from /sys and
// /proc, and do not follow the order of PCI addresses. Devices that serve all GPUs, such as
// /dev/nvidiactl and /dev/kfd, belong to none.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>
#include <string>

#include "agent/model/topology.h"

namespace bindd {

class GpuDeviceNumbers {
 public:
  // `root` has /sys and /proc. A GPU without a driver has no device.
  GpuDeviceNumbers(const Topology& host, const std::string& root);

  std::set<dev_t> of(const GpuSet& gpus) const;
  // Leaves out a device that another GPU needs too. The tiles of an Intel card share devices.
  std::set<dev_t> only_of(const GpuSet& gpus) const;

 private:
  std::multimap<int, dev_t> devices_;  // by the GPU's number
};

}  // namespace bindd
