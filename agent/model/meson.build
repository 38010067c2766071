model_uses = [base_dep]
model_dep = declare_dependency(
  dependencies: model_uses,
  link_with: static_library(
    'model',
    'cpu_set.cc',
    'request.cc',
    'request_fields.cc',
    'request_words.cc',
    'topology.cc',
    'topology_edit.cc',
    'topology_string.cc',
    dependencies: model_uses,
  ),
)
