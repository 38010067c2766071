unit_tests += {
  'enforce': {
    'sources': files(
      'cgroup_test.cc',
      'controller_test.cc',
      'pieces_test.cc',
      'real_host.cc',
      'restrictions_test.cc',
    ),
    'deps': [cgroup_dep, client_dep],
  },
}
