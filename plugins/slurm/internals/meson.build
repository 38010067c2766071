# The plugins inside slurmctld need headers that Slurm does not install.
has_slurm_internals = false
if get_option('slurm_source').length() == 0
  subdir_done()
endif

slurm_internal_args = []
foreach folder : get_option('slurm_source')
  slurm_internal_args += ['-isystem', folder]
endforeach
if not cxx.has_header_symbol('config.h', 'SLURM_VERSION_NUMBER', args: slurm_internal_args)
  error('slurm_source: Slurm has not been configured in', get_option('slurm_source'))
endif
slurm_version = cxx.get_define(
  'SLURM_VERSION_STRING',
  prefix: '#include <config.h>',
  args: slurm_internal_args,
).strip('"')
if slurm_version.version_compare('<24.11')
  message('The plugins for slurmctld need Slurm 24.11, and slurm_source has', slurm_version)
  subdir_done()
endif
has_slurm_internals = true

slurm_internals_dep = declare_dependency(
  compile_args: slurm_internal_args,
  link_with: static_library(
    'slurm_internals',
    'release.cc',
    cpp_args: slurm_internal_args,
    include_directories: root,
  ),
)
