slurm_controller_uses = [client_dep, node_description_dep, service_dep]
slurm_controller_dep = declare_dependency(
  dependencies: slurm_controller_uses,
  link_with: static_library(
    'slurm_controller',
    'cluster.cc',
    'node_kind.cc',
    'resource_text.cc',
    dependencies: slurm_controller_uses,
  ),
)
