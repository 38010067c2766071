draw_dep = declare_dependency(
  dependencies: model_dep,
  link_with: static_library('draw', 'svg.cc', dependencies: model_dep),
)
