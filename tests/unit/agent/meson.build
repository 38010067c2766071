unit_tests += {
  'agent': {
    'sources': files('ledger_test.cc', 'protocol_test.cc', 'service_test.cc'),
    'deps': [client_dep, service_dep],
  },
}
