model_dep = declare_dependency(
  include_directories: root,
  link_with: static_library(
    'model',
    'file.cc',
    'text.cc',
    include_directories: root,
  ),
)
