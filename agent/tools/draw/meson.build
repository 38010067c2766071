draw_dep = declare_dependency(
  dependencies: model_dep,
  link_with: static_library('draw', 'layout.cc', 'svg.cc', dependencies: model_dep),
)
