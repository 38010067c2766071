"""Jobs that do not get their CPUs, and what goes wrong on a node."""

import os
import re
import signal

import pytest

from cluster import BOTH, CORES, RECORDS, Job, as_alice, bindings, node_states, queue, wait_until
from node import ALL_CPUS, CGROUPS, configure, cpuset_path, ctl, run, systemctl
from test_jobs import request


@pytest.mark.modes("slurm-chooses")
def test_a_malformed_request_fails_at_submission(mode):
    for line, cause in [
        ("sbatch --bsort Q --wrap true", "-bsort: 'Q' is not one of"),
        ("srun --bamount many true", "-bamount"),
        ("salloc --binding=bunti=C true", "bunti"),
        ("sbatch --bunit C --binding=bunit=X --wrap true", "-bunit"),
        ("sbatch --binding=parent=7 --wrap true", "-parent"),
    ]:
        done = as_alice(line)
        assert done.returncode != 0 and cause in done.stderr, line
    assert not queue()


@pytest.mark.modes(*BOTH, "no-plugin", "run-in-job", oldest=["agent-chooses"])
def test_a_job_that_cannot_fit_is_requeued_and_then_held(mode):
    too_large = request(mode, "bunit=S")
    again = Job(f"-c2 {too_large}", "report job")
    once = Job(f"-c2 --no-requeue {too_large}", "report job")
    unknown = Job(f"-c2 {request(mode, 'bpolicy=thrifty')}", "report job")
    gpu = Job(f"-c2 --gres=gpu:1 {request(mode, 'bnear=auto')}", "report job")

    assert once.end_state() == "FAILED" and "bindd: node1: never: " in once.output()
    assert unknown.end_state() == "FAILED" and "thrifty" in unknown.output()
    gpu.wait_for_requeue(1)
    assert re.search(r"never: .*gpu:[01]", gpu.note())
    again.wait_for_requeue(1)
    assert re.match("bindd: node1: never: (?!never)", again.note())
    again.retry_now()
    again.wait_for_requeue(2)
    assert again.field("Priority") == "0"
    assert not any('"label"' in job.output() for job in (again, once, unknown, gpu))


@pytest.mark.modes("agent-chooses")
def test_fifty_refusals_drain_nothing_and_end(mode):
    """Two cores are held outside Slurm, one on each socket."""
    configure(adapters={"max_requeues": 0, "timeout": 60})
    ctl("acquire -job outside -cpus 0-1,4-5")
    try:
        busy = Job("--array=1-25 -c2 --binding=allowed=0-1", "report job")
        never = Job("--array=1-25 -c2 --bamount 5", "report job")
        held = 0
        while held < 50:
            held = wait_until(lambda: (now := count_held()) > held and now)
        records = run("scontrol", "--oneliner", "show", "jobs")
        for job, kind in ((busy, "busy"), (never, "never")):
            pattern = rf"ArrayJobId={job.id} .*Restarts=1 .*AdminComment=bindd: node1: {kind}: "
            assert len(re.findall(pattern, records)) == 25
        assert Job("-c4 --bamount 2", "report job").report("job")["mask"] == {2, 3, 6, 7}
    finally:
        ctl("release -job outside")


def count_held():
    return sum("held" in state.lower() for state in queue("pending").values())


@pytest.mark.modes("agent-chooses")
def test_a_requeued_job_runs_once_it_fits(mode):
    ctl("acquire -job outside -cpus 0,4")
    job = Job("-c4 --bunit S", "report job")
    try:
        job.wait_for_requeue(1)
        assert re.match(r"bindd: node1: busy: .*outside.*; the job is requeued", job.note())
    finally:
        ctl("release -job outside")
    job.retry_now()
    assert job.report("job")["mask"] == {0, 1, 2, 3}


@pytest.mark.modes(*BOTH)
def test_nothing_is_held_after_slurmstepd_is_killed(mode, gate):
    job = Job("-c4 --bamount 2", f"srun -c4 report rank {gate}")
    job.report("rank")
    daemons = run("pgrep", "--full", rf"^slurmstepd: \[{job.id}\.").split()
    assert len(daemons) == 3
    cgroup = CGROUPS / cpuset_path(daemons[0]).lstrip("/").split("/step_")[0]
    for pid in daemons:
        os.kill(int(pid), signal.SIGKILL)
    run("scancel", job.id)
    job.end_state()
    assert bindings() == {}
    assert Job("-c8 --bamount 4", "report job").report("job")["mask"] == ALL_CPUS
    (cgroup / "cgroup.kill").write_text("1")


@pytest.mark.modes("agent-chooses")
def test_reconciling_frees_a_job_whose_epilog_never_ran(mode, gate):
    live = Job("-c2", f"report job {gate}")
    live.report("job")
    ctl("acquire -job 999999 -source slurm")
    systemctl("start bindd-slurm-reconcile.service")
    assert set(bindings()) == {live.id, "999999"}  # It is too young: the list may be older.
    run("/usr/local/libexec/bindd/slurm-reconcile", "-grace", 0)
    assert list(bindings()) == [live.id]


@pytest.mark.modes("agent-chooses", "no-plugin")
def test_without_the_agent_only_jobs_that_ask_for_nothing_start(mode):
    configure(adapters={"max_requeues": 1, "timeout": 2})  # the scripts wait so long for a restart
    systemctl("stop bindd.socket bindd.service")
    try:
        plain, asking = Job("-c2", "report job"), Job(f"-c2 {request(mode, 'bunit=C')}", "true")
        report = plain.report("job")
        assert (report["mask"], report["instance"]) == (ALL_CPUS, "NONE")
        asking.wait_for_requeue(1)
        assert "bindd.sock" in asking.note()
        assert plain.end_state() == "COMPLETED"
        assert re.search("bindd: node1: .*bindd.sock.*; the job runs unbound", plain.output())
    finally:
        systemctl("start bindd.socket bindd.service")


@pytest.mark.modes("agent-chooses")
@pytest.mark.parametrize("policy, options, end", [("run", "--bunit C", "COMPLETED"),
                                                  ("fail", "", "FAILED")])
def test_the_site_decides_what_a_hung_agent_means(mode, policy, options, end):
    configure(adapters={"timeout": 1, "when_unreachable": policy})
    systemctl("kill --signal=STOP bindd.service")
    try:
        assert Job(f"--no-requeue -c2 {options}", "true").end_state() == end
        assert node_states() == ["idle", "idle"]
    finally:
        systemctl("kill --signal=CONT bindd.service")
    wait_until(lambda: not bindings())


@pytest.mark.modes("agent-chooses", "no-plugin")
def test_user_and_admin_hear_of_a_job_that_runs_unbound(mode, gate):
    configure(reserved_cpus="0-1", adapters={"max_requeues": 1, "timeout": 60})
    ctl("acquire -job outside -cpus 2-7")
    try:
        job = Job("-c2", f"srun report rank; report job {gate}")
        assert job.report("job")["mask"] == job.report("rank")["mask"] == {2, 3, 4, 5, 6, 7}
        assert re.search("bindd: node1: .*outside.*; the job runs unbound", job.output())
        assert mode == "no-plugin" or "the job runs unbound" in job.note()
        assert "outside" in (RECORDS / f"{job.id}.unbound").read_text()
        assert re.search(rf"\b{job.id}\b.*unbound", run("bindctl", "audit", code=1))

        configure(reserved_cpus="0-1", adapters={"timeout": 60, "when_unbound": "requeue"})
        sent_back = Job("-c2", "report job")
        sent_back.wait_for_requeue(1)
        assert "outside" in sent_back.note() and '"label"' not in sent_back.output()
    finally:
        ctl("release -job outside")


@pytest.mark.modes("slurm-chooses")
def test_the_user_hears_that_slurm_chose_cpus_that_are_held_outside_it(mode, gate):
    ctl("acquire -job outside -cpus 0-7")
    try:
        plain = Job("-c2", f"report job {gate}")
        asking = Job("-c2 --bunit C", "report job")
        assert plain.report("job")["mask"] in CORES
        assert re.search("bindd: node1: .*outside.*; the job runs on the CPUs that were chosen",
                         plain.output())
        assert re.search(rf"\b{plain.id}\b.*unbound", run("bindctl", "audit", code=1))
        asking.wait_for_requeue(1)
        assert re.match("bindd: node1: busy: .*outside", asking.note())
        assert list(bindings()) == ["outside"] and '"label"' not in asking.output()
    finally:
        ctl("release -job outside")
