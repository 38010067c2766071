simulate_needs = [placement_dep, draw_dep, service_dep, libarchive, libcsv]
simulate_dep = declare_dependency(
  dependencies: simulate_needs,
  link_with: static_library(
    'simulate',
    'cells.cc',
    'cluster.cc',
    'demand.cc',
    'domains.cc',
    'json_lines.cc',
    'meter.cc',
    'plot.cc',
    'report.cc',
    'row.cc',
    'sacct.cc',
    'simulation.cc',
    'swf.cc',
    'trace.cc',
    'unpacker.cc',
    dependencies: simulate_needs,
  ),
)
