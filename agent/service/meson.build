service_uses = [config_dep, enforce_dep, ledger_dep, placement_dep]

service_dep = declare_dependency(
  dependencies: service_uses,
  link_with: static_library(
    'service',
    'acquiring.cc',
    'admission.cc',
    'admission_repeats.cc',
    'answers.cc',
    'arena.cc',
    'choice.cc',
    'keeper.cc',
    'keeper_endings.cc',
    'keeper_recovery.cc',
    'methods.cc',
    'naming.cc',
    'offline.cc',
    'parameters.cc',
    'policy.cc',
    'service.cc',
    'site.cc',
    'stats.cc',
    'suspension.cc',
    dependencies: service_uses,
  ),
)
