base_uses = [declare_dependency(include_directories: root), fmt, utf8proc]
base_dep = declare_dependency(
  dependencies: base_uses,
  link_with: static_library(
    'base',
    'file.cc',
    'hostlist.cc',
    'layout.cc',
    'line_reader.cc',
    'text.cc',
    'time_text.cc',
    dependencies: base_uses,
  ),
)
