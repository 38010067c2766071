unit_tests += {'slurm': {'sources': files('translate_test.cc'), 'deps': [slurm_translate_dep]}}
unit_tests += {'slurm_controller': {'sources': files('controller_test.cc'), 'deps': [slurm_controller_dep]}}
unit_tests += {'slurm_select': {'sources': files('select_test.cc'), 'deps': [slurm_select_dep]}}
