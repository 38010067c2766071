cli_dep = declare_dependency(
  dependencies: [config_dep, enforce_dep, gflags],
  link_with: static_library(
    'cli',
    'agent.cc',
    'command_line.cc',
    'flags.cc',
    'help.cc',
    'line_reader.cc',
    'output.cc',
    'program.cc',
    'user_agent.cc',
    'verb_table.cc',
    'verbs/acquire.cc',
    'verbs/attach.cc',
    'verbs/check.cc',
    'verbs/config.cc',
    'verbs/env.cc',
    'verbs/reconcile.cc',
    'verbs/release.cc',
    'verbs/reserve.cc',
    'verbs/resume.cc',
    'verbs/run.cc',
    'verbs/suspend.cc',
    dependencies: [config_dep, enforce_dep, gflags],
  ),
)

# What only bindctl-tools has.
tools_sources = files(
  'audit/findings.cc',
  'audit/holders.cc',
  'audit/survey.cc',
  'bindctl_tools.cc',
  'inquiry.cc',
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
  'name_list.cc',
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
  render_dep,
  simulate_dep,
]

# The dynamic loader would take longer than all the rest of `bindctl run`. Sanitizers need it.
bindctl_link_args = []
if get_option('b_sanitize') == 'none' and cxx.links('int main() {}', args: '-static-pie')
  bindctl_link_args = ['-static-pie']
endif

install_data(
  'completion.bash',
  rename: 'bindctl',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
