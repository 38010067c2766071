unit_tests += {'model': {'sources': files('parsers_test.cc', 'text_test.cc', 'topology_test.cc'), 'deps': [model_dep]}}
