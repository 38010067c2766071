unit_tests += {
  'placement': {
    'sources': files('fit_test.cc', 'gpu_test.cc', 'property_test.cc', 'reference.cc', 'rules_test.cc'),
    'deps': [placement_dep],
  },
}
