cgroup_deps = [enforce_dep, gpus_dep, ledger_dep, libcgroup, libsystemd]
cgroup_dep = declare_dependency(
  dependencies: cgroup_deps,
  link_with: static_library(
    'cgroup',
    'cgroup_controller.cc',
    'cgroup_root.cc',
    'cgroup_table.cc',
    'choose_controller.cc',
    'cpuset.cc',
    'device_controller.cc',
    'device_controller_v1.cc',
    'device_program.cc',
    'fence.cc',
    'job_cgroup.cc',
    'job_scope.cc',
    'memory_controller.cc',
    'restrictions.cc',
    'systemd.cc',
    'tenancy.cc',
    dependencies: cgroup_deps,
  ),
)
