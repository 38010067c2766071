cli_dep = declare_dependency(
  dependencies: [client_dep],
  link_with: static_library(
    'cli',
    'command_line.cc',
    'exec.cc',
    'flags.cc',
    'help.cc',
    'invocation.cc',
    'job_list.cc',
    'output.cc',
    'program.cc',
    'surprises.cc',
    'verbs/acquire.cc',
    'verbs/check.cc',
    'verbs/config.cc',
    'verbs/env.cc',
    'verbs/hook.cc',
    'verbs/rank.cc',
    'verbs/reconcile.cc',
    'verbs/run.cc',
    'verbs/single_calls.cc',
    'verbs/unit.cc',
    dependencies: [client_dep],
  ),
)

# The dynamic loader would take longer than all the rest of `bindctl run`. Sanitizers need it.
bindctl_link_args = []
if get_option('b_sanitize') == 'none' and cxx.links('int main() {}', args: '-static-pie')
  bindctl_link_args = ['-static-pie']
endif

install_data(
  'completion.bash',
  rename: 'bindctl',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)
