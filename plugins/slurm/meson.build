slurm_plugindir = prefix / get_option('libdir') / 'bindd'
slurm_paths = {'bindir': bindir, 'libexecdir': pkglibexecdir, 'plugindir': slurm_plugindir}

foreach script : ['slurm-epilog', 'slurm-prolog', 'slurm-reconcile', 'slurm-task-prolog']
  configure_file(
    input: 'scripts' / script,
    output: script,
    configuration: slurm_paths,
    install_dir: pkglibexecdir,
    install_mode: 'rwxr-xr-x',
  )
endforeach

configure_file(
  input: 'examples/plugstack.conf',
  output: 'plugstack.conf',
  configuration: slurm_paths,
  install_dir: pkgdatadir / 'slurm',
)

install_data('bindd-slurm-reconcile.timer', install_dir: unitdir)
configure_file(
  input: 'bindd-slurm-reconcile.service.in',
  output: 'bindd-slurm-reconcile.service',
  configuration: slurm_paths,
  install_dir: unitdir,
)

install_data('bindd.lua', install_dir: pkgdatadir / 'slurm')

subdir('controller')

slurm_translate_dep = declare_dependency(
  dependencies: client_dep,
  link_with: static_library(
    'slurm_translate',
    'cgroups.cc',
    'own_gpus.cc',
    'srun_line.cc',
    'task_layout.cc',
    'translate.cc',
    dependencies: client_dep,
  ),
)

subdir('internals')
subdir('select')
if has_slurm_internals
  subdir('controller/submit')
endif

slurm_headers = []
if get_option('slurm_includedir') != ''
  # The compiler would quietly fall back on the system's headers, which suit another release.
  if not fs.is_file(get_option('slurm_includedir') / 'slurm/spank.h')
    error('slurm_includedir: there is no slurm/spank.h in', get_option('slurm_includedir'))
  endif
  slurm_headers = ['-isystem', get_option('slurm_includedir')]
endif
has_slurm = cxx.has_header('slurm/spank.h', args: slurm_headers, required: get_option('slurm'))
if not has_slurm
  subdir_done()
endif

# Slurm's own symbols come from the program that loads the plugin.
shared_module(
  'spank_bindd',
  'job.cc',
  'job_record.cc',
  'settings.cc',
  'slurmctld_calls.cc',
  'spank.cc',
  'step.cc',
  'submission.cc',
  'suspension.cc',
  name_prefix: '',
  cpp_args: slurm_headers,
  dependencies: [client_dep, enforce_dep, slurm_translate_dep, dependency('threads')],
  link_args: [
    '-static-libstdc++',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  install: true,
  install_dir: slurm_plugindir,
)
