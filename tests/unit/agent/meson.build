unit_tests += {
  'agent': {
    'sources': files(
      'commit_test.cc',
      'controllers_test.cc',
      'gpu_environment_test.cc',
      'ledger_test.cc',
      'load_test.cc',
      'pause_test.cc',
      'protocol_test.cc',
      'queue_test.cc',
      'recovery_test.cc',
      'repeats_test.cc',
      'resize_test.cc',
      'resource_test.cc',
      'service_test.cc',
    ),
    'deps': [client_dep, service_dep],
  },
}
