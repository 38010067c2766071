discovery_dep = declare_dependency(
  dependencies: [gpus_dep, hwloc],
  link_with: static_library(
    'discovery',
    'core_kinds.cc',
    'devices.cc',
    'discover.cc',
    'hwloc_reader.cc',
    'memory.cc',
    'xml.cc',
    dependencies: [gpus_dep, expat, hwloc],
  ),
)
