openmp = dependency('openmp', required: false)
if openmp.found()
  executable('openmp_report', 'openmp_report.cc', dependencies: openmp)
endif
