#!/bin/sh
# Makes Grid Engine's queues use bindd. Run it as a manager; running it again changes nothing.
set -eu

complain() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

if [ $# -eq 0 ]; then
  printf 'usage: %s [-force] QUEUE...\n' "${0##*/}" >&2
  exit 64
fi

bootstrap=${SGE_ROOT:-/var/lib/gridengine}/${SGE_CELL:-default}/common/bootstrap
if [ "$1" = -force ]; then
  shift
elif ! grep -Eiq '^admin_user\s+(none|root)\s*$' "$bootstrap"; then
  complain "unless the execution hosts have 'admin_user none' in $bootstrap," \
    "Grid Engine 8.1.9 kills every prolog of a qrsh job, and disables the queue." \
    "If theirs differs from this host's, give -force."
  exit 78
fi

home=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# The free units of each kind. They are compared with a job's request, and not consumed.
qconf -sc >"$work/complexes"
for unit in t c y x s n et e ey ex es en; do
  name=bindd_free_$unit
  grep -q "^$name " "$work/complexes" || echo "$name $name INT <= YES NO 0 0" >>"$work/complexes"
done
qconf -Mc "$work/complexes"

# Other load sensors stay. qconf names a configuration after its file.
SGE_SINGLE_LINE=1 qconf -sconf global | SENSOR=$home/gridengine-sensor awk '
  BEGIN { sensor = ENVIRON["SENSOR"] }
  $1 == "load_sensor" && !index($0, sensor) {
    $0 = tolower($2) == "none" ? $1 " " sensor : $0 "," sensor
  }
  !/^#/' >"$work/global"
qconf -Mconf "$work/global"

# A site's own script is never replaced.
set_method() {
  present=$(SGE_SINGLE_LINE=1 qconf -sq "$1" | sed -n "s/^$2  *//p")
  case $present in
    NONE) qconf -mattr queue "$2" "$3" "$1" ;;
    "$3") ;;
    *)
      complain "$1 already has the $2 $present: make that run ${3#root@}"
      status=1
      ;;
  esac
}

status=0
for queue; do
  set_method "$queue" prolog "root@$home/gridengine-prolog"
  set_method "$queue" epilog "root@$home/gridengine-epilog"
  set_method "$queue" starter_method "$home/starter"
done
exit $status
