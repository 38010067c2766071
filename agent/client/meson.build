client_uses = [config_dep, gpus_dep]
client_dep = declare_dependency(
  dependencies: client_uses,
  link_with: static_library(
    'client',
    'adapter.cc',
    'agent.cc',
    'client.cc',
    'enter_grant.cc',
    'gpu_environment.cc',
    'installation.cc',
    'job_environment.cc',
    'launcher.cc',
    'memory_policy.cc',
    'reserved_cpus.cc',
    'task_share.cc',
    'user_agent.cc',
    dependencies: client_uses,
  ),
)
