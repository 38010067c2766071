unit_tests += {
  'placement': {
    'sources': files('property_test.cc', 'reference.cc', 'rules_test.cc'),
    'deps': [placement_dep],
  },
}
