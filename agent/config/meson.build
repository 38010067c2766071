configure_file(
  input: embedded_text,
  output: 'builtin_policies.h',
  configuration: {'NAME': 'kBuiltinPolicies', 'TEXT': fs.read('builtin_policies.json')},
)

config_dep = declare_dependency(
  dependencies: api_dep,
  link_with: static_library('config', 'config.cc', dependencies: api_dep),
)

# Apart, so that bindctl itself does not link placement.
node_description_uses = [api_dep, placement_dep]
node_description_dep = declare_dependency(
  dependencies: node_description_uses,
  link_with: static_library(
    'node_description',
    'node_description.cc',
    dependencies: node_description_uses,
  ),
)
