#!/usr/bin/env -S -i PATH=/usr/bin:/bin /bin/sh
# shellcheck shell=sh
# Grid Engine's root epilog. The first line drops the environment, which is the user's.
#
# It always succeeds, since a failure would disable the queue. If the release fails, the binding
# still ends with the shepherd.

# The shepherd works in active_jobs/JOB.TASK. A site's own epilog may stand between it and this.
pid=$PPID
while [ "$pid" -gt 1 ]; do
  case $(readlink "/proc/$pid/exe") in
    */sge_shepherd*)
      spool=$(readlink "/proc/$pid/cwd")
      "${0%/*}/bindctl" hook end -source gridengine -job "${spool##*/}"
      break
      ;;
  esac
  pid=$(sed -n 's/^PPid:\s*//p' "/proc/$pid/status")
done
exit 0
