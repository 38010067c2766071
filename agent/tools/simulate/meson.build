simulate_needs = [placement_dep, draw_dep, service_dep, libarchive, libcsv]
simulate_dep = declare_dependency(
  dependencies: simulate_needs,
  link_with: static_library(
    'simulate',
    'plot.cc',
    'report.cc',
    'replay/cluster.cc',
    'replay/demand.cc',
    'replay/meter.cc',
    'replay/simulation.cc',
    'trace/gridengine.cc',
    'trace/json_jobs.cc',
    'trace/pbs.cc',
    'trace/reader.cc',
    'trace/row.cc',
    'trace/swf.cc',
    'trace/trace.cc',
    'trace/table.cc',
    'trace/unpack.cc',
    dependencies: simulate_needs,
  ),
)
