executable('stopwatch', 'stopwatch.cc', dependencies: client_dep)
executable('bench_decisions', 'decisions.cc', dependencies: placement_dep)
executable('gain_work', 'gain_work.cc', dependencies: [model_dep, dependency('threads')])
