unit_tests += {'model': {'sources': files('layout_test.cc', 'parsers_test.cc', 'text_test.cc', 'topology_test.cc'), 'deps': [model_dep]}}
