subdir('draw')
subdir('simulate')

# What only bindctl-tools has.
tools_sources = files(
  'audit/findings.cc',
  'audit/holders.cc',
  'audit/survey.cc',
  'bindctl_tools.cc',
  'host_query.cc',
  'verbs/place.cc',
  'verbs/topology.cc',
  'destination.cc',
  'doctor/agent_checks.cc',
  'doctor/gridengine_check.cc',
  'doctor/host_checks.cc',
  'doctor/pbs_check.cc',
  'doctor/report.cc',
  'doctor/settings.cc',
  'doctor/slurm_check.cc',
  'progress.cc',
  'stats/prometheus.cc',
  'stats/stats_text.cc',
  'status/host_map.cc',
  'status/listing.cc',
  'status/map_text.cc',
  'status/status_svg.cc',
  'status/status_text.cc',
  'verbs/audit.cc',
  'verbs/doctor.cc',
  'verbs/simulate.cc',
  'verbs/stats.cc',
  'verbs/status.cc',
)
tools_deps = [
  cgroup_dep,
  cli_dep,
  discovery_dep,
  enforce_dep,
  placement_dep,
  service_dep,
  draw_dep,
  simulate_dep,
]
