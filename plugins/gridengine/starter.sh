#!/bin/bash -p
# Grid Engine's starter_method, and a job wrapper for Torque, LSF and HTCondor. It runs as the
# job's user, sees to it that it is bound, and becomes the job.
#
# With -p, bash reads no start-up file and hands exported functions on untouched. The names that
# are used here begin with bindd_, so that they change none of the job's variables.

bindd_home=${BASH_SOURCE[0]%/*}
bindd_source=gridengine
bindd_mode=${SGE_STARTER_SHELL_START_MODE-wrapper}
bindd_shell=${SGE_STARTER_SHELL_PATH-}
bindd_login=${SGE_STARTER_USE_LOGIN_SHELL-}
unset SGE_STARTER_SHELL_START_MODE SGE_STARTER_SHELL_PATH SGE_STARTER_USE_LOGIN_SHELL

bindd_spool_has() {
  command -p grep -q "^$1" "$SGE_JOB_SPOOL_DIR/config"
}

bindd_enlist() {
  local bindd_variables
  bindd_variables=$("$bindd_home/enlist" "$1" $$) || exit
  eval "$bindd_variables"
}

# Runs PROGRAM ARGUMENT... under the name NAME. It goes through bindctl if it can, since only the
# process itself can set its memory policy; it is confined either way.
bindd_become() {
  local bindd_name=$1
  local bindd_job=(-job="${BINDD_JOB-}" -source "$bindd_source" -deadline 10)
  shift
  # The shepherd was kept off the reserved CPUs, but a move to a systemd scope can undo that.
  [[ -n ${BINDD_CPUS-} ]] || "$bindd_home/bindctl" hook task -unbound -pid $$ &>/dev/null
  if [[ -n ${BINDD_JOB-} ]] && "$bindd_home/bindctl" env "${bindd_job[@]}" &>/dev/null; then
    # shellcheck disable=SC2016 # for the inner shell
    exec "$bindd_home/bindctl" run "${bindd_job[@]}" -- \
      /bin/bash -pc 'exec -a "$0" -- "$@"' "$bindd_name" "$@"
  fi
  exec -a "$bindd_name" -- "$@"
}

bindd_become_shell() {
  local bindd_name=${bindd_shell##*/}
  [[ $bindd_login == true ]] && bindd_name=-$bindd_name
  bindd_become "$bindd_name" "$bindd_shell" "$@"
}

if (($# == 0)); then
  echo "usage: ${0##*/} COMMAND [ARGUMENT...]" >&2
  exit 64
fi

if [[ $bindd_mode == wrapper ]]; then
  bindd_enlist wrapped
  bindd_become "$1" "$@"
fi

# Start the job as Grid Engine would have without a starter.
if bindd_spool_has script_file=QRSH; then
  # A task has had no prolog, and the user of qrsh has not seen what the prolog wrote.
  bindd_enlist task
  command -p grep -qxz noshell "/proc/$PPID/cmdline" && bindd_become "$1" "$@"
  bindd_shell=${SHELL:-/bin/sh}
  bindd_become_shell -c "$*"
elif bindd_spool_has handle_as_binary=1; then
  bindd_spool_has no_shell=1 && bindd_become "$1" "$@"
  bindd_become_shell -c "$*"
fi
case $bindd_mode in
  posix_compliant) bindd_become_shell "$@" ;;
  script_from_stdin) bindd_become_shell -s "${@:2}" ;;
  start_as_command) bindd_become_shell -c "$1" ;;
  *) bindd_become "$1" "$@" ;;
esac
