# Each target links only the library whose parser it drives. tests/fuzz/run builds and runs them.
fuzzers = {
  'cpu_list': model_dep,
  'framing': api_dep,
  'journal': ledger_dep,
  'request': placement_dep,
  'topology_string': placement_dep,
  'trace': simulate_dep,
}

foreach name, library : fuzzers
  executable(
    name + '_fuzzer',
    name + '_fuzzer.cc',
    dependencies: library,
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endforeach
