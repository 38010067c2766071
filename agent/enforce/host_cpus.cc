#include "agent/enforce/host_cpus.h"

#include <unistd.h>

#include "agent/base/file.h"

namespace bindd {

CpuSet online_cpus() {
  if (Result<CpuSet> online = read_list("/sys/devices/system/cpu/online")) return *online;
  return CpuSet::range(0, static_cast<int>(sysconf(_SC_NPROCESSORS_CONF)) - 1);
}

CpuSet isolated_cpus() {
  Result<CpuSet> isolated = read_list("/sys/devices/system/cpu/isolated");
  return isolated ? *isolated : CpuSet();
}

Result<CpuSet> read_list(const std::string& path) {
  BINDD_ASSIGN(const std::string text, read_file(path));
  return CpuSet::parse(text).context(path);
}

}  // namespace bindd
