#!/bin/sh
# Makes Grid Engine's queues use bindd. Run it as a manager; running it again changes nothing.
set -eu

complain() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

force=false steer=false
while :; do
  case ${1-} in
    -force) force=true ;;
    -steer) steer=true ;;
    *) break ;;
  esac
  shift
done
if [ $# -eq 0 ]; then
  printf 'usage: %s [-force] [-steer] QUEUE...\n' "${0##*/}" >&2
  exit 64
fi

bootstrap=${SGE_ROOT:-/var/lib/gridengine}/${SGE_CELL:-default}/common/bootstrap
if ! $force && ! grep -Eiq '^admin_user\s+(none|root)\s*$' "$bootstrap"; then
  complain "unless the execution hosts have 'admin_user none' in $bootstrap," \
    "Grid Engine 8.1.9 kills every prolog of a qrsh job, and disables the queue." \
    "If theirs differs from this host's, give -force."
  exit 78
fi

home=$(dirname "$(readlink -f "$0")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# The free units of each kind, and the most of them in one L3 cache, NUMA node or socket. They are
# compared with a job's request, and not consumed.
qconf -sc >"$work/complexes"
for unit in t c y x s n et e ey ex es en t_in_x t_in_n t_in_s c_in_x c_in_n c_in_s \
  e_in_x e_in_n e_in_s x_in_n x_in_s; do
  name=bindd_free_$unit
  grep -q "^$name " "$work/complexes" || echo "$name $name INT <= YES NO 0 0" >>"$work/complexes"
done
grep -q '^bindd_idle ' "$work/complexes" ||
  echo 'bindd_idle bindd_idle STRING == YES NO NONE 0' >>"$work/complexes"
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
$steer || exit $status

# Only a parallel environment can give a job several slots. In this one they are one task's CPUs.
if ! qconf -sp bindd >/dev/null 2>&1; then
  # Releases differ in their attributes, so let qconf fill in its own form.
  cat >"$work/editor" <<'END'
#!/bin/sh
sed -i 's/^slots .*/slots 9999999/; s/^allocation_rule .*/allocation_rule $pe_slots/' "$1"
touch -d tomorrow "$1" # qconf goes by the time to see whether the file was changed
END
  chmod +x "$work/editor"
  EDITOR=$work/editor qconf -ap bindd
fi
for queue; do
  SGE_SINGLE_LINE=1 qconf -sq "$queue" | grep -Eq '^pe_list[^[]*[ ,]bindd( |,|$)' ||
    qconf -aattr queue pe_list bindd "$queue"
done

SGE_SINGLE_LINE=1 qconf -sconf global | grep -v '^#' >"$work/global"
present=$(sed -n 's/^jsv_url  *//p' "$work/global")
case $present in
  "$home/gridengine-jsv") ;;
  '' | none | NONE)
    # Once there is a JSV, qalter may change only what is listed. It could change anything.
    alterable=a,ac,ar,A,binding,c_interval,c_occasion,ckpt,cwd,display,dl,e,h,hold_jid,hold_jid_ad
    alterable=$alterable,i,j,js,l_hard,l_soft,m,M,masterq,N,notify,o,p,P,pe_name,pe_min,pe_max
    alterable=$alterable,q_hard,q_soft,r,R,S,t,tc,v,w,CMDNAME,global_l_hard,global_l_soft
    alterable=$alterable,global_q_hard,global_q_soft,master_l_hard,master_q_hard,slave_l_hard
    alterable=$alterable,slave_q_hard
    sed -i '/^jsv_url /d; /^jsv_allowed_mod /d' "$work/global"
    printf 'jsv_url %s\njsv_allowed_mod %s\n' "$home/gridengine-jsv" "$alterable" >>"$work/global"
    qconf -Mconf "$work/global"
    ;;
  *)
    complain "the master already has the JSV $present:" \
      "add the line '-jsv $home/gridengine-jsv' to sge_request"
    status=1
    ;;
esac
exit $status
