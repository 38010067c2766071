openmp = dependency('openmp', required: false)
if openmp.found()
  executable('openmp_report', 'openmp_report.cc', dependencies: openmp)
endif

foreach name, package : {'openmpi': 'ompi-c', 'mpich': 'mpich'}
  mpi = dependency(package, required: false, include_type: 'system')
  if mpi.found()
    executable(
      name + '_report',
      'mpi_report.cc',
      cpp_args: ['-DOMPI_SKIP_MPICXX', '-DMPICH_SKIP_MPICXX'],
      dependencies: mpi,
    )
  endif
endforeach
