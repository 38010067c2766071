# Slurm's own symbols come from slurmctld.
shared_module(
  'job_submit_bindd',
  'job_size.cc',
  'job_submit.cc',
  'nodes.cc',
  name_prefix: '',
  dependencies: [slurm_controller_dep, slurm_internals_dep, dependency('dl')],
  link_args: [
    '-static-libstdc++',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  install: true,
  install_dir: slurm_plugindir,
)
