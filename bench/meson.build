executable('stopwatch', 'stopwatch.cc', dependencies: client_dep)
executable('bench_decisions', 'decisions.cc', dependencies: placement_dep)
