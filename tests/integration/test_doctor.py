"""`bindctl doctor` finds each fault that is planted here, and none in a sound set-up."""

import json
import os
import shutil
import signal

import pytest

from support.harness import ROOT, needs_root, require

CHECKS = "config socket cgroup binding delegation slurm pbs gridengine count rivals".split()
HOST = "S" + "CTT" * 4
EXAMPLES = ROOT / "plugins/slurm/examples"


def doctor(ctl, checks, *flags):
    """What the named checks say. Every fault has a fix, and makes the exit code 1."""
    skipped = ",".join(check for check in CHECKS if check not in checks.split())
    done = ctl.ctl("doctor", "-json", "-host", "node07", "-skip", skipped, *flags, expect=None)
    results = json.loads(done.stdout)["checks"]
    faults = [result for result in results if result["status"] == "fault"]
    assert all(fault["fix"] for fault in faults)
    assert done.returncode == bool(faults)
    return results


def assert_sound(results):
    assert {result["status"] for result in results} == {"ok"}, results


def assert_fault(results, check, words):
    """The only fault is of `check`, and it or its fix has `words`."""
    faults = [result for result in results if result["status"] == "fault"]
    assert [fault["check"] for fault in faults] == [check], results
    assert words in f"{faults[0]['detail']} {faults[0]['fix']}"


def write_files(directory, files):
    for name, text in files.items():
        path = directory / name
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("@plugindir@", str(directory)))
            path.chmod(0o755)


def test_a_sound_agent_binds_a_test_process_and_holds_nothing_after(sandbox):
    agent = sandbox.agent(enforce="cgroup")
    results = doctor(agent, "config socket cgroup binding")
    assert_sound(results)
    assert "could not leave" in results[-1]["detail"]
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
               and "lacks CPUs" in result["detail"] for result in results), results


def test_a_rival_binder(sandbox):
    needs_root()
    shutil.copy("/bin/cat", sandbox.directory / "numad")
    rival = sandbox.launch([sandbox.directory / "numad"])
    assert_fault(doctor(sandbox, "rivals"), "rivals", f"numad (process {rival.pid})")


def slurm(sandbox, extra="", mode="slurm-chooses", **changes):
    """The flags for the shipped examples, with `extra` lines in slurm.conf."""
    files = {
        "slurm.conf": "ClusterName=c # a comment\r\nInclude bindd.conf\n"
                      "NodeName=DEFAULT ThreadsPerCore=2\n"
                      "NodeName=gpu[1-7],node[01-06] CPUs=64\n"
                      "nodename=login,node[07-09,12] Sockets = 1 \\\n  CoresPerSocket=4\n" + extra,
        "bindd.conf": (EXAMPLES / "bindd.conf").read_text(),
        "scripts.conf": (EXAMPLES / "no-plugin.conf").read_text(),
        "cgroup.conf": (EXAMPLES / f"cgroup-{mode}.conf").read_text(),
        "plugstack.conf": "include plugstack.conf.d/*.conf\n",
        "plugstack.conf.d/bindd.conf": (EXAMPLES / "plugstack.conf").read_text(),
        "spank_bindd.so": changes.get("plugin", ""),
    }
    if not changes.get("plugged", True):
        del files["plugstack.conf.d/bindd.conf"]
    write_files(sandbox.directory / "slurm", files)
    return ("-slurm_conf", "slurm/slurm.conf")


AGENT_CHOOSES = {"mode": "agent-chooses"}
SCRIPTS = {"extra": "Include scripts.conf\n", "plugged": False}


@pytest.mark.parametrize("site, words", [
    ({}, "Slurm chooses CPUs, through the plugin"),
    ({"extra": "TaskPlugin=task/affinity,task/cgroup\nPreemptMode=GANG"}, "Slurm chooses"),
    (AGENT_CHOOSES, "the agent chooses CPUs, through the plugin"),
    (AGENT_CHOOSES | SCRIPTS, "the agent chooses CPUs, through the prolog scripts"),
])
def test_a_sound_slurm(sandbox, site, words):
    results = doctor(sandbox.agent(topology=HOST), "socket slurm count", *slurm(sandbox, **site))
    assert_sound(results)
    assert words in results[1]["detail"]


@pytest.mark.parametrize("site, words", [
    ({"plugged": False}, "does not call the agent"),
    ({"plugin": None}, "does not exist"),
    ({"extra": "ProctrackType=proctrack/linuxproc"}, "proctrack/cgroup"),
    ({"extra": "PrologFlags=Alloc"}, "add Contain"),
    ({"extra": "Include slurm.conf"}, "circle"),
    (AGENT_CHOOSES | {"extra": "TaskPlugin=task/affinity"}, "take task/affinity out"),
    (AGENT_CHOOSES | {"extra": "PreemptMode=suspend,gang"}, "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "PartitionName=p OverSubscribe=FORCE:2"}, "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "Include scripts.conf"}, "both the plugin and"),
    (AGENT_CHOOSES | SCRIPTS | {"extra": "Prolog=/x/slurm-prolog"}, "nothing binds or releases"),
    (SCRIPTS, "set ConstrainCores=no"),
])
def test_a_fault_in_slurm(sandbox, site, words):
    assert_fault(doctor(sandbox, "slurm", *slurm(sandbox, **site)), "slurm", words)


@pytest.mark.parametrize("node, config, words", [
    ("CPUs=16", {}, "Slurm counts 8 cores and the agent has 4: jobs are sent that cannot fit"),
    ("CPUs=8 CoreSpecCount=1", {}, "Slurm counts 3 cores and the agent has 4: some stay idle"),
    ("CPUs=8", {"reserved_cpus": "0-1"}, "the agent has 3 (it withholds CPUs 0-1)"),
    ("CPUs=8 ThreadsPerCore=1", {}, 'set scheduler_cpu to "thread"'),
    ("CPUs=8 CpuSpecList=0-1", {"reserved_cpus": "0-1"}, None),
    ("CPUs=4 CoresPerSocket=4", {}, None),
    ("CPUs=8", {"scheduler_cpu": "thread"}, None),
])
def test_slurms_count_against_the_agents(sandbox, node, config, words):
    agent = sandbox.agent(topology=HOST, config=config)
    flags = slurm(sandbox, f"NodeName=n NodeHostname=node07 {node}")
    results = doctor(agent, "config socket slurm count", *flags)
    if words:
        assert_fault(results, "count", words)
    else:
        assert_sound(results)


HOOK = "home/mom_priv/hooks/bindd.HK"
PROLOGUE, EPILOGUE = "home/mom_priv/prologue", "home/mom_priv/epilogue"
EVENTS = "hook_name=bindd\nevent=execjob_begin,execjob_launch,execjob_end\n"
CLASSIC = "#!/bin/sh\nexec /usr/libexec/bindd/pbs-classic\n"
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
  "-sconf global") printf '%s\\n' 'execd_params    KEEP_ACTIVE=false, \\' '     {execd_params}' ;;
  *) exit 1 ;;
esac
"""


@pytest.mark.parametrize("changes, check, words", [
    ({}, None, None),
    ({"slots": 16, "complex_values": "h_vmem=2G,slots=4"}, None, None),
    ({"starter": "NONE"}, "gridengine", "gridengine-setup all.q"),
    ({"prolog": "/usr/libexec/bindd/gridengine-prolog"}, "gridengine", "does not run as root"),
    ({"execd_params": "ENABLE_BINDING=true"}, "gridengine", "-binding competes"),
    ({"slots": 6}, "count", "Grid Engine counts 6 cores and the agent has 4"),
])
def test_grid_engine(sandbox, changes, check, words):
    sound = {"slots": 4, "prolog": "root@/usr/libexec/bindd/gridengine-prolog",
             "starter": "/usr/libexec/bindd/starter", "complex_values": "NONE",
             "execd_params": "USE_SMAPS=true"}
    write_files(sandbox.directory, {"qconf": QCONF.format(**sound | changes)})
    sandbox.environment["SGE_ROOT"] = str(sandbox.directory)
    results = doctor(sandbox.agent(topology=HOST), "socket gridengine count", "-qconf", "./qconf")
    if check:
        assert_fault(results, check, words)
    else:
        assert_sound(results)


@pytest.mark.parametrize("admin, harmful", [("sgeadmin", True), ("NONE", False)])
def test_grid_engines_admin_user(sandbox, admin, harmful):
    qconf = QCONF.format(slots=4, prolog="", starter="", complex_values="", execd_params="")
    write_files(sandbox.directory,
                {"qconf": qconf, "default/common/bootstrap": f"admin_user   {admin}\n"})
    sandbox.environment["SGE_ROOT"] = str(sandbox.directory)
    results = doctor(sandbox.agent(topology=HOST), "gridengine", "-qconf", "./qconf")
    assert any("admin user" in result["detail"] for result in results) == harmful
