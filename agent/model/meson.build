model_dep = declare_dependency(
  include_directories: root,
  link_with: static_library(
    'model',
    'cpu_set.cc',
    'file.cc',
    'request.cc',
    'request_fields.cc',
    'text.cc',
    'time_text.cc',
    'topology.cc',
    'topology_edit.cc',
    'topology_string.cc',
    include_directories: root,
  ),
)
