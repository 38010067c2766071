gpus_dep = declare_dependency(
  dependencies: [model_dep],
  link_with: static_library(
    'gpus',
    'amd.cc',
    'device_numbers.cc',
    'intel.cc',
    'nvidia.cc',
    'runtime.cc',
    dependencies: [model_dep],
  ),
)
