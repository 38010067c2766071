unit_tests += {'slurm': {'sources': files('translate_test.cc'), 'deps': [slurm_translate_dep]}}
