client_uses = [config_dep]
client_dep = declare_dependency(
  dependencies: client_uses,
  link_with: static_library(
    'client',
    'client.cc',
    'job_environment.cc',
    'memory_policy.cc',
    dependencies: client_uses,
  ),
)
