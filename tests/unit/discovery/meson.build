unit_tests += {
  'discovery': {
    'sources': files('discovery_test.cc', 'reference_data_test.cc'),
    'deps': [
      discovery_dep,
      placement_dep,
      api_dep,
      declare_dependency(
        compile_args: '-DBINDD_REFERENCE_DATA="@0@"'.format(meson.project_source_root() / '../shared'),
      ),
    ],
  },
}
