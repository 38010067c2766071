# glog brings the shared gflags, and a program may have only one.
daemon_deps = [
  cgroup_dep,
  client_dep,
  discovery_dep,
  service_dep,
  dependency('gflags', static: false),
  glog,
  libsystemd,
]
daemon_sources = files(
  'connection.cc',
  'daemon.cc',
  'directory_watch.cc',
  'event_loop.cc',
  'gpu_fence.cc',
  'gpu_survey.cc',
  'host_monitor.cc',
  'introspection.cc',
  'listener.cc',
  'logging.cc',
  'main.cc',
  'server.cc',
  'system_agent_watch.cc',
  'verifier.cc',
)
