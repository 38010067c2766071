subdir('fuzz')
subdir('system/slurm')
if has_slurm
  executable(
    'spank_host',
    'support/spank_host.cc',
    cpp_args: slurm_headers,
    dependencies: dependency('dl'),
    export_dynamic: true,
  )
endif

gtest = dependency('gtest', main: true, required: get_option('tests'))
if not gtest.found()
  subdir_done()
endif

unit_tests = {}
subdir('unit')
unit_programs = []
foreach area, unit : unit_tests
  # The tests themselves gain nothing from optimisation, and compile far faster without it.
  program = executable(
    area + '_test',
    unit['sources'],
    dependencies: [gtest] + unit['deps'],
    override_options: ['optimization=0'],
  )
  test(area, program, protocol: 'gtest', timeout: 600)
  unit_programs += program
endforeach
alias_target('unit_tests', unit_programs)
