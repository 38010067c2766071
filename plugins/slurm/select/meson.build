slurm_select_dep = declare_dependency(
  dependencies: slurm_controller_dep,
  link_with: static_library(
    'slurm_select',
    'chooser.cc',
    'outlook.cc',
    'placer.cc',
    dependencies: slurm_controller_dep,
  ),
)

if not has_slurm_internals
  subdir_done()
endif

slurms_plugindir = get_option('slurm_plugindir')
if slurms_plugindir == ''
  multiarch = run_command(cxx, '-print-multiarch', check: true).stdout().strip()
  slurms_plugindir = '/usr/lib' / multiarch / 'slurm-wlm'
endif
real_cons_tres = slurms_plugindir / 'select_cons_tres.so'
if not fs.is_file(real_cons_tres)
  error('slurm_plugindir: there is no select_cons_tres.so in', slurms_plugindir)
endif

shared_module(
  'select_cons_tres',
  'glue/job_reader.cc',
  'glue/job_test.cc',
  'glue/node_table.cc',
  'glue/plugin.cc',
  'glue/selector.cc',
  name_prefix: '',
  cpp_args: '-DBINDD_REAL_CONS_TRES="@0@"'.format(real_cons_tres),
  dependencies: [slurm_internals_dep, slurm_select_dep],
  link_args: [
    '-static-libstdc++',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
    # Slurm's commands load the plugin too, and lack the controller's functions.
    '-Wl,-z,lazy',
    '-Wl,--push-state,--no-as-needed,@0@,--pop-state'.format(real_cons_tres),
  ],
  link_depends: 'exports.map',
  build_rpath: slurms_plugindir,
  install_rpath: slurms_plugindir,
  install: true,
  install_dir: slurm_plugindir,
)
