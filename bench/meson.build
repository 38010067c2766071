executable('stopwatch', 'stopwatch.cc', dependencies: protocol_dep)
