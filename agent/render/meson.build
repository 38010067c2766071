render_dep = declare_dependency(
  dependencies: model_dep,
  link_with: static_library('render', 'layout.cc', 'svg.cc', dependencies: model_dep),
)
