unit_tests += {
  'simulate': {'sources': files('simulate_test.cc'), 'deps': [simulate_dep]},
}
