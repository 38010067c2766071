# Each target links only the library whose parser it drives. tests/fuzz/run builds and runs them.
fuzzers = {
  'framing': protocol_dep,
  'journal': ledger_dep,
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
