"""`bindctl audit`, on real processes that escape, crowd and intrude."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from support.harness import cpu_list, cpu_set, read_line, require, wait_until

# Whatever else runs on the test machine is a stranger.
AUDIT = ("audit", "-ignore", "stranger")

ASK_FOR_ALL = """
import os, sys
os.sched_setaffinity(0, range(os.cpu_count()))
print(",".join(map(str, os.sched_getaffinity(0))), flush=True)
sys.stdin.read()
"""

# Key derivation runs without the interpreter's lock, so every thread is truly busy.
SPIN = """
import hashlib, os, sys, threading
os.nice(19)
os.sched_setaffinity(0, {int(sys.argv[2])})
spinners = [threading.Thread(target=hashlib.pbkdf2_hmac, args=("sha256", b"", b"", 2**31 - 1))
            for _ in range(int(sys.argv[1]))]
for spinner in spinners:
    spinner.start()
print("spinning", flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(name="cpus")
def two_cpus():
    cpus = sorted(os.sched_getaffinity(0))[:2]
    require(len(cpus) == 2, "needs two CPUs")
    return cpus


def spin(threads, cpu):
    return [sys.executable, "-c", SPIN, threads, cpu]


def wait_until_busy(process, threads):
    assert read_line(process) == "spinning"

    def running():
        tasks = Path(f"/proc/{process.pid}/task")
        others = [task for task in tasks.iterdir() if task.name != str(process.pid)]
        # A thread that has used CPU time is past the interpreter's start-up.
        fields = [(task / "stat").read_text().rpartition(") ")[2].split() for task in others]
        return sum(field[0] == "R" and int(field[11]) > 0 for field in fields) == threads

    wait_until(running, "the threads to spin")


def summary(findings):
    return [(finding["kind"], finding["job"], finding.get("pid")) for finding in findings]


def test_a_clean_host_has_no_finding(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    agent.ctl("acquire", "-job", "outer", "-cpus", cpu_list(cpus))
    agent.job("-job", "outer")
    agent.job("-job", "inner", "-parent", "outer", "-bunit", "T")
    assert agent.ctl(*AUDIT).stdout == "0 findings in 2 jobs of the agent\n"


def test_a_cpuset_keeps_in_a_program_that_asks_for_all(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    agent.ctl("acquire", "-job", "a", "-cpus", cpus[0])
    job = agent.spawn("run", "-job", "a", "--", sys.executable, "-c", ASK_FOR_ALL)
    assert cpu_set(read_line(job)) == {cpus[0]}
    assert agent.json(*AUDIT)["findings"] == []


def test_with_affinity_the_escape_is_named_and_repaired(sandbox, cpus):
    agent = sandbox.agent(enforce="affinity")
    agent.ctl("acquire", "-job", "a", "-cpus", cpus[0])
    job = agent.spawn("run", "-job", "a", "--", sys.executable, "-c", ASK_FOR_ALL)
    taken = cpu_set(read_line(job)) - {cpus[0]}

    findings = agent.json(*AUDIT, expect=1)["findings"]
    assert summary(findings) == [("escape", "a", job.pid)]
    assert cpu_set(findings[0]["cpus"]) == taken
    assert f"escape: job a holds CPU {cpus[0]}, but process {job.pid}" in (
        agent.ctl(*AUDIT, expect=1).stdout)

    report = agent.json(*AUDIT, "-repair")
    assert (summary(report["repaired"]), report["findings"]) == (summary(findings), [])
    assert os.sched_getaffinity(job.pid) == {cpus[0]}


def test_crowding_is_named_and_not_fought(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    agent.ctl("acquire", "-job", "a", "-cpus", cpu_list(cpus))
    job = agent.spawn("run", "-job", "a", "--", *spin(8, cpus[1]))
    wait_until_busy(job, 8)

    findings = agent.json(*AUDIT, "-repair", expect=1)["findings"]
    assert summary(findings) == [("crowding", "a", job.pid)]
    assert findings[0]["message"] == (
        f"job a has 8 busy threads on CPU {cpus[1]}, though it also holds CPU {cpus[0]}")
    agent.call("Repair", job="a")
    for thread in os.listdir(f"/proc/{job.pid}/task"):
        assert os.sched_getaffinity(int(thread)) == {cpus[1]}


def test_a_widened_cpuset_is_named_and_repaired(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    agent.ctl("acquire", "-job", "a", "-cpus", cpus[0])
    job = agent.job("-job", "a")
    cpuset = Path(agent.jobs()["a"]["cgroup"], "cpuset.cpus")
    cpuset.write_text(cpu_list(cpus))
    assert ("cpuset", "a", None) in summary(agent.json(*AUDIT, expect=1)["findings"])
    agent.ctl(*AUDIT, "-repair")
    assert cpu_set(cpuset.read_text()) == os.sched_getaffinity(job.pid) == {cpus[0]}


def test_a_process_taken_out_of_its_cgroup_is_put_back(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    agent.ctl("acquire", "-job", "a", "-cpus", cpus[0])
    job = agent.job("-job", "a")
    cgroup = Path(agent.jobs()["a"]["cgroup"])
    (sandbox.cpuset("elsewhere") / "cgroup.procs").write_text(str(job.pid))
    assert summary(agent.json(*AUDIT, expect=1)["findings"]) == [("escape", "a", job.pid)]
    agent.ctl(*AUDIT, "-repair")
    assert (cgroup / "cgroup.procs").read_text().split() == [str(job.pid)]


def test_only_a_busy_stranger_on_held_cpus_is_named(sandbox, cpus):
    agent = sandbox.agent()
    agent.ctl("acquire", "-job", "a", "-cpus", cpus[0])
    strangers = {
        "intruder": (1, cpus[0]), "elsewhere": (1, cpus[1]), "idle": (0, cpus[0])}
    pids = {}
    for name, (threads, cpu) in strangers.items():
        process = sandbox.launch(spin(threads, cpu))
        wait_until_busy(process, threads)
        pids[process.pid] = name
    findings = agent.json("audit", expect=1)["findings"]
    assert [(f["kind"], pids[f["pid"]]) for f in findings if f["pid"] in pids] == [
        ("stranger", "intruder")]


def test_overlapping_jobs_are_named_as_text(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    agent.ctl("acquire", "-job", "a", "-cpus", "0-2", "-overlap")
    agent.ctl("acquire", "-job", "b\u202e", "-cpus", "2-3", "-overlap")
    first_line = agent.ctl("audit", expect=1).stdout.splitlines()[0]
    assert first_line == r"overlap: job a and job b\xe2\x80\xae share CPU 2"
    agent.ctl("audit", "-ignore", " Overlap,")


def scheduler_job(sandbox, root, path, cpus):
    """A process in a job's cgroup, as a scheduler would make it."""
    directory = root
    for name in path.split("/"):
        if (root / "cgroup.subtree_control").exists():
            (directory / "cgroup.subtree_control").write_text("+cpuset")
        parent, directory = directory, directory / name
        if not directory.exists():
            directory.mkdir()
            for file in ("cpuset.cpus", "cpuset.mems"):
                (directory / file).write_text((parent / file).read_text())
    (directory / "cpuset.cpus").write_text(cpu_list(cpus))
    process = sandbox.launch(["cat"])
    (directory / "cgroup.procs").write_text(str(process.pid))
    return process


@pytest.mark.parametrize("source, layout", [
    ("slurm", "slurm/uid_1000/job_{}"),
    ("slurm", "system.slice/slurmstepd.scope/job_{}"),
    ("pbs", "pbs_jobs.service/jobid/{}"),
    ("pbs", "pbs_jobs.service/jobs/{}"),
])
def test_with_no_agent_the_schedulers_cgroups_are_audited(sandbox, cpus, source, layout):
    root = sandbox.cpuset("scheduler")
    audit = ("audit", "-sample", "0", "-ignore", "stranger,crowding", "-cgroup_root", root)
    scheduler_job(sandbox, root, layout.format(11), cpus[:1])
    scheduler_job(sandbox, root, layout.format(12), cpus[1:])
    assert sandbox.json(*audit) == {"basis": "scheduler", "jobs": 2, "findings": [], "repaired": []}

    third = scheduler_job(sandbox, root, layout.format(13), cpus[1:])
    [finding] = sandbox.json(*audit, "-repair", expect=1)["findings"]
    assert finding["message"] == f"job {source}:12 and job {source}:13 share CPU {cpus[1]}"
    assert not finding["repairable"]

    third.send_signal(signal.SIGSTOP)  # a suspended job's CPUs may be lent out
    wait_until(lambda: ") T " in Path(f"/proc/{third.pid}/stat").read_text(), "it to stop")
    sandbox.ctl(*audit)


def test_a_cgroup_named_by_a_sluid_or_an_array_index_is_a_job(sandbox, cpus):
    root = sandbox.cpuset("scheduler")
    scheduler_job(sandbox, root, "node1_slurmstepd.scope/sEKNKTV3WPV500", cpus[:1])
    scheduler_job(sandbox, root, "node1_slurmstepd.scope/system", cpus[:1])
    scheduler_job(sandbox, root, "pbs_jobs.service/jobs/12345.1", cpus[:1])
    report = sandbox.json(*AUDIT, "-sample", "0", "-cgroup_root", root, expect=1)
    [finding] = report["findings"]
    assert "slurm:sEKNKTV3WPV500" in finding["message"] and "pbs:12345.1" in finding["message"]


def test_a_step_daemons_title_gives_the_id_of_a_sluid(sandbox, cpus):
    root = sandbox.cpuset("scheduler")
    for name in ("sEKNKTV3WPV500", "job_7"):
        scheduler_job(sandbox, root, f"slurmstepd.scope/{name}", cpus[:1])
    program = shutil.copy("/bin/cat", sandbox.directory / "slurmstepd")
    daemon = sandbox.launch(["slurmstepd: [123.extern]"], executable=program)
    (root / "slurmstepd.scope/sEKNKTV3WPV500/cgroup.procs").write_text(str(daemon.pid))
    assert "job slurm:123 " in sandbox.ctl(*AUDIT, "-cgroup_root", root, expect=1).stdout


def test_a_job_that_was_stopped_behind_the_agents_back_overlaps_nobody(sandbox, cpus):
    agent = sandbox.agent()
    for job in "ab":
        agent.ctl("acquire", "-job", job, "-cpus", cpus[0], "-overlap")
    step = agent.job("-job", "a.0", "-parent", "a", "-bunit", "T")
    assert ("overlap", "a", None) in summary(agent.json(*AUDIT, expect=1)["findings"])
    step.send_signal(signal.SIGSTOP)
    wait_until(lambda: ") T " in Path(f"/proc/{step.pid}/stat").read_text(), "it to stop")
    agent.ctl(*AUDIT)


def test_a_suspended_job_that_runs_on_lent_cpus_overlaps_their_borrower(sandbox, cpus):
    agent = sandbox.agent()
    agent.ctl("acquire", "-job", "a", "-cpus", cpus[0])
    job = agent.spawn("run", "-job", "a", "--", *spin(1, cpus[0]))
    wait_until_busy(job, 1)
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: all(") T " in stat.read_text()
                           for stat in Path(f"/proc/{job.pid}/task").glob("*/stat")), "it to stop")
    agent.ctl("suspend", "-job", "a")
    agent.ctl("acquire", "-job", "b", "-cpus", cpus[0])
    agent.ctl(*AUDIT)
    job.send_signal(signal.SIGCONT)
    assert summary(agent.json(*AUDIT, expect=1)["findings"]) == [("overlap", "a", None)]


def test_a_job_that_runs_unbound_is_named(sandbox):
    agent = sandbox.agent(topology="SCC")
    agent.ctl("acquire", "-job", "full", "-bamount", "2")
    agent.ctl("acquire", "-job", "7", "-source", "pbs", "-implicit", "-counted", "1")
    agent.ctl("reconcile", "-source", "pbs", "7", "8")
    assert summary(agent.json("audit", expect=1)["findings"]) == [
        ("unbound", "7", None), ("unbound", "8", None)]
    agent.ctl("audit", "-ignore", "unbound")


def test_a_job_that_the_site_leaves_unbound_is_no_finding(sandbox):
    agent = sandbox.agent(topology="SCC", config={"implicit": False})
    assert agent.json("acquire", "-job", "7", "-implicit", "-counted", "1")["unbound"]
    agent.ctl("audit")


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_an_agent_that_is_down_is_named_with_the_jobs_that_it_missed(sandbox, how):
    sandbox.cpuset("proof-that-there-are-cpusets")
    agent = sandbox.agent(topology="SCC")
    agent.stop(how)
    (sandbox.directory / "812.unbound").write_text("node1: no agent\x1b; the job runs unbound\n")
    audit = (*AUDIT, "-deadline", "0.1", "-slurm_state_dir", sandbox.directory)
    down, unbound = agent.json(*audit, expect=1)["findings"]
    assert down["kind"] == "unreachable" and str(agent.socket) in down["message"]
    assert unbound["message"] == (
        r"job slurm:812 runs unbound: node1: no agent\x1b; the job runs unbound")
    assert summary(agent.json(*audit, "-scheduler", expect=1)["findings"]) == [
        ("unbound", "812", None)]


def test_bad_flags_are_named(sandbox):
    assert "'escapes' is not one of cpuset escape" in (
        sandbox.ctl("audit", "-ignore", "escapes", expect=64).stderr)
    assert "-sample" in sandbox.ctl("audit", "-sample", "soon", expect=64).stderr


# Leaves a daemon in another cgroup, as `podman run -d` does, and prints its pid.
LEAVE = """sh -c 'echo $$ >"$0/cgroup.procs"; echo $$; exec %s cat >/dev/null' "$0" <&3 &"""


def leave_cgroup(sandbox, agent, cpu, script, prefix=""):
    stay, release = os.pipe()
    job = agent.spawn("run", "-job", "a", "-bunit", "T", "-allowed", cpu, "--", "bash", "-c",
                      f"exec 3<&{stay}; " + script % (LEAVE % prefix), sandbox.cpuset("elsewhere"),
                      pass_fds=[stay])
    os.close(stay)
    return job, int(read_line(job)), os.fdopen(release, "w")


@pytest.mark.parametrize("restarts", [False, True])
def test_an_orphan_that_left_the_cgroup_is_an_escape_and_keeps_the_cpus(sandbox, cpus, restarts):
    agent = sandbox.agent(enforce="cgroup")
    job, orphan, lifeline = leave_cgroup(sandbox, agent, cpus[0], "(%s); exec cat")
    with lifeline:
        if restarts:
            agent.stop(signal.SIGKILL)
            agent.start()
        assert summary(agent.json(*AUDIT, expect=1)["findings"]) == [("escape", "a", orphan)]
        job.stdin.close()
        job.wait()
        wait_until(lambda: agent.jobs()["a"].get("pids") == [orphan])
        assert cpus[0] not in agent.free()
        assert summary(agent.json(*AUDIT, "-repair")["repaired"]) == [("escape", "a", orphan)]
    wait_until(lambda: not agent.jobs())


def test_a_child_that_left_is_an_escape_even_without_the_variables(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    _, child, lifeline = leave_cgroup(sandbox, agent, cpus[0], "( (%s wait) &); exec cat", "env -i")
    with lifeline:
        assert summary(agent.json(*AUDIT, expect=1)["findings"]) == [("escape", "a", child)]


def test_a_sibling_with_the_variables_is_no_escapee(sandbox, cpus):
    agent = sandbox.agent(enforce="cgroup")
    job = agent.job("-job", "a", "-bunit", "T")
    sandbox.launch(["cat"], env={"BINDD_JOB": "a", "BINDD_CPUS": cpu_list(job.cpus)})
    assert agent.json(*AUDIT)["findings"] == []
    job.stdin.close()
    wait_until(lambda: not agent.jobs())
