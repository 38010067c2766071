configure_file(
  input: embedded_text,
  output: 'builtin_policies.h',
  configuration: {'NAME': 'kBuiltinPolicies', 'TEXT': fs.read('builtin_policies.json')},
)

config_dep = declare_dependency(
  dependencies: api_dep,
  link_with: static_library('config', 'config.cc', dependencies: api_dep),
)
