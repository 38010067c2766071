ledger_dep = declare_dependency(
  dependencies: api_dep,
  link_with: static_library(
    'ledger',
    'binding_json.cc',
    'journal.cc',
    'ledger.cc',
    'store.cc',
    dependencies: api_dep,
  ),
)
