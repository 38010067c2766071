executable('stopwatch', 'stopwatch.cc', dependencies: protocol_dep)
executable('bench_decisions', 'decisions.cc', dependencies: placement_dep)
