unit_tests += {'slurm': {'sources': files('requirement_test.cc', 'translate_test.cc'), 'deps': [slurm_translate_dep]}}
