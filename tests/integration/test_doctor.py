"""`bindctl doctor` finds each fault that is planted here, and none in a sound set-up."""

import os
import re
import shutil
import signal

import pytest

from support.doctor import CHECKS, HOST, assert_fault, assert_sound, doctor, write_files
from support.harness import ROOT, needs_root, require


def test_a_sound_agent_binds_a_test_process_and_holds_nothing_after(sandbox):
    agent = sandbox.agent(enforce="cgroup")
    results = doctor(agent, "config socket cgroup binding")
    assert_sound(results)
    assert "could not widen" in results[-1]["detail"]
    assert agent.jobs() == {}


def test_the_text_form_puts_the_fix_below_the_fault(sandbox):
    lines = sandbox.ctl("doctor", "-skip", ",".join(CHECKS[2:]), expect=1).stdout.splitlines()
    assert lines[1].startswith("FAULT    socket      there is no socket ")
    assert lines[2].split()[:3] == ["fix:", "systemctl", "enable"]
    assert "is not one of config socket" in sandbox.ctl("doctor", "-skip", "x", expect=64).stderr


def test_a_bad_configuration(sandbox):
    write_files(sandbox.directory, {"bad.json": '{"fense": true}'})
    assert_fault(doctor(sandbox, "config", "-config", "bad.json"), "config", "fence")


def test_a_socket_that_is_a_file_or_dead(sandbox):
    write_files(sandbox.directory, {"file": ""})
    quickly = ("-deadline", "0.1")
    assert_fault(doctor(sandbox, "socket", "-socket", "file", *quickly), "socket", "not a socket")
    agent = sandbox.agent(topology=HOST)
    agent.stop(signal.SIGKILL)
    assert_fault(doctor(agent, "socket", *quickly), "socket", "systemctl restart bindd")


def test_a_socket_that_users_may_not_use(sandbox):
    needs_root()
    agent = sandbox.agent(topology=HOST)
    agent.socket.chmod(0o600)
    assert_fault(doctor(agent, "socket"), "socket", "0666")


@pytest.mark.parametrize("enforce, words", [("affinity", "only masks"), ("none", "binds no")])
def test_an_agent_without_cgroups(sandbox, enforce, words):
    sandbox.cpuset("proof-that-there-are-cpusets")
    assert_fault(doctor(sandbox.agent(enforce=enforce), "socket cgroup binding"), "cgroup", words)


@pytest.mark.parametrize("end, check", [(min, "delegation"), (max, "binding")])
def test_a_cgroup_root_that_lacks_cpus(sandbox, end, check):
    require(len(os.sched_getaffinity(0)) > 1, "needs two CPUs")
    agent = sandbox.agent(enforce="auto", start=False)
    root = sandbox.cgroups[-1]
    (root / "cpuset.cpus").write_text(str(end(os.sched_getaffinity(0))))
    agent.start()
    results = doctor(agent, "socket binding delegation")
    assert any(result["check"] == check and result["status"] == "fault"
               and "lacks CPU" in result["detail"] for result in results), results


def test_a_rival_binder(sandbox):
    needs_root()
    shutil.copy("/bin/cat", sandbox.directory / "numad")
    rival = sandbox.launch([sandbox.directory / "numad"])
    assert_fault(doctor(sandbox, "rivals"), "rivals", f"numad (process {rival.pid})")


HOOK = "home/mom_priv/hooks/bindd.HK"
PROLOGUE, EPILOGUE = "home/mom_priv/prologue", "home/mom_priv/epilogue"
EVENTS = "hook_name=bindd\nevent=execjob_begin,execjob_launch,execjob_end\n"
CLASSIC = "#!/bin/sh\nexec /usr/libexec/bindd/pbs-classic\n"
SCHED_CONFIG = "home/sched_priv/sched_config"
FREE = re.findall(r"resource (bindd_\w+)", (ROOT / "plugins/pbs/setup.qmgr.in").read_text())
STEERED = {"home/server_priv/hooks/bindd_steer.HK": "event=queuejob\n",
           SCHED_CONFIG: f'resources: "{", ".join(FREE)}"\n# resources: "x"\nresources: "ncpus"\n'}
PBS_CHOOSES = {
    "home/mom_priv/hooks/pbs_cgroups.HK": "hook_name=pbs_cgroups\norder=100\n",
    "home/mom_priv/hooks/pbs_cgroups.CF": '{"cgroup": {"cpuset": {"enabled": true}}}',
}


def pbsnodes(*vnodes):
    lines = "".join(f"{host}[{n}]\n     resources_available.host = {host}\n"
                    f"     resources_available.ncpus = {cpus}\n\n"
                    for n, (host, cpus) in enumerate(vnodes))
    return {"bin/pbsnodes": f"#!/bin/sh\ncat <<EOF\n{lines}EOF\n"}


@pytest.mark.parametrize("files, check, words", [
    ({}, None, None),
    (PBS_CHOOSES, None, None),
    ({HOOK: None, PROLOGUE: CLASSIC, EPILOGUE: CLASSIC}, None, None),
    ({HOOK: None}, "pbs", "setup.qmgr"),
    ({HOOK: EVENTS + "enabled=false\n"}, "pbs", "enabled = true"),
    ({HOOK: "event=execjob_begin,execjob_launch\n"}, "pbs", "event += execjob_end"),
    (PBS_CHOOSES | {HOOK: EVENTS}, "pbs", "order = 1000"),
    ({PROLOGUE: CLASSIC}, "pbs", "both the hook and"),
    ({HOOK: None, PROLOGUE: CLASSIC}, "pbs", "no epilogue"),
    (PBS_CHOOSES | {HOOK: None, PROLOGUE: CLASSIC}, "pbs", "turn off cpuset"),
    (STEERED | {SCHED_CONFIG: 'resources: "ncpus, bindd_free_t"\n'}, "pbs", "add bindd_free_c, "),
    (STEERED | {SCHED_CONFIG: f'resources: "{", ".join(FREE[:-1])}"'}, "pbs", "add bindd_idle to"),
    (STEERED, None, None),
    (pbsnodes(("node07", 8)), "count", "PBS counts 8 cores and the agent has 4"),
])
def test_pbs(sandbox, files, check, words):
    home = sandbox.directory / "pbs"
    sound = {"pbs.conf": f"PBS_EXEC={home}\nPBS_HOME={home}/home\n", HOOK: EVENTS + "order=1000\n",
             "home/mom_priv/config": "", **pbsnodes(("node07", 2), ("node07", 2), ("node08", 9))}
    write_files(home, sound | files)
    results = doctor(sandbox.agent(topology=HOST), "socket pbs count", "-pbs_conf", "pbs/pbs.conf")
    if check:
        assert_fault(results, check, words)
    else:
        assert_sound(results)


QCONF = """#!/bin/sh
case "$*" in
  -sql) echo all.q; echo elsewhere.q ;;
  "-sq all.q@node07") cat <<EOF
slots                 {slots}
prolog                {prolog}
epilog                root@/usr/libexec/bindd/gridengine-epilog
starter_method        {starter}
EOF
  ;;
  "-se node07") echo "complex_values        {complex_values}" ;;
  "-sconf global") printf '%s\\n' 'execd_params    KEEP_ACTIVE=false, \\' '     {execd_params}'
    echo 'binding_params  {binding}'; echo '{more}' ;;
  *) exit 1 ;;
esac
"""


@pytest.mark.parametrize("changes, check, words", [
    ({}, None, None),
    ({"slots": 16, "complex_values": "h_vmem=2G,slots=4"}, None, None),
    ({"starter": "NONE"}, "gridengine", "gridengine-setup all.q"),
    ({"prolog": "/usr/libexec/bindd/gridengine-prolog"}, "gridengine", "does not run as root"),
    ({"execd_params": "ENABLE_BINDING=true"}, "gridengine", "-binding competes"),
    ({"binding": "enabled=false,implicit=false"}, None, None),
    ({"binding": "enabled=true,implicit=true"}, None, None),
    ({"binding": "enabled=TRUE,implicit=false,filter=first_core"}, "gridengine",
     "binding_params enabled=false,implicit=false,filter=first_core"),
    ({"more": "jsv_url /x/gridengine-jsv"}, "gridengine", "steered jobs skip it"),
    ({"more": "jsv_url /x/gridengine-jsv\nload_sensor /own,/x/gridengine-sensor"}, None, None),
    ({"slots": 6}, "count", "Grid Engine counts 6 cores and the agent has 4"),
])
def test_grid_engine(sandbox, changes, check, words):
    sound = {"slots": 4, "prolog": "root@/usr/libexec/bindd/gridengine-prolog",
             "starter": "/usr/libexec/bindd/starter", "complex_values": "NONE",
             "execd_params": "USE_SMAPS=true", "binding": "NONE", "more": ""}
    write_files(sandbox.directory, {"qconf": QCONF.format(**sound | changes)})
    sandbox.environment["SGE_ROOT"] = str(sandbox.directory)
    results = doctor(sandbox.agent(topology=HOST), "socket gridengine count", "-qconf", "./qconf")
    if check:
        assert_fault(results, check, words)
    else:
        assert_sound(results)


@pytest.mark.parametrize("admin, harmful", [("sgeadmin", True), ("NONE", False)])
def test_grid_engines_admin_user(sandbox, admin, harmful):
    qconf = QCONF.format(slots=4, prolog="", starter="", complex_values="", execd_params="",
                         binding="", more="")
    write_files(sandbox.directory,
                {"qconf": qconf, "default/common/bootstrap": f"admin_user   {admin}\n"})
    sandbox.environment["SGE_ROOT"] = str(sandbox.directory)
    results = doctor(sandbox.agent(topology=HOST), "gridengine", "-qconf", "./qconf")
    assert any("admin user" in result["detail"] for result in results) == harmful
