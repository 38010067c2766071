base_uses = [declare_dependency(include_directories: root), fmt]
base_dep = declare_dependency(
  dependencies: base_uses,
  link_with: static_library(
    'base',
    'file.cc',
    'text.cc',
    'time_text.cc',
    dependencies: base_uses,
  ),
)
