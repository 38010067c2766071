ledger_uses = [api_dep, placement_dep]
ledger_dep = declare_dependency(
  dependencies: ledger_uses,
  link_with: static_library(
    'ledger',
    'binding.cc',
    'file_store.cc',
    'history_file.cc',
    'invariants.cc',
    'journal.cc',
    'journal_file.cc',
    'ledger.cc',
    'record.cc',
    'state_lock.cc',
    'version_1.cc',
    'resources/cpus.cc',
    'resources/gpus.cc',
    'resources/memory.cc',
    'resources/resource.cc',
    dependencies: ledger_uses,
  ),
)
