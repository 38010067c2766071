"""Slurm suspends a job, gives its cores to another, and resumes it."""

import os

import pytest

from cluster import BOTH, Job, bindings, wait_until
from node import ALL_CPUS, CGROUPS, cpuset_path, run


def audit():
    """As a health check would. Under emulation, the test's own processes look like strangers."""
    run("bindctl", "audit", "-ignore", "stranger")


def is_frozen(pid):
    return "frozen 1" in (CGROUPS / cpuset_path(pid).lstrip("/") / "cgroup.events").read_text()


@pytest.mark.modes(*BOTH, oldest=["agent-chooses"])
def test_the_agent_follows_a_suspension_and_a_resumption(mode, gate):
    first = Job("-n4 -c2", f"srun report rank {gate}")
    ranks = first.reports("rank", 4)
    pids = wait_until(lambda: len(found := run("pgrep", "-x", "flock", code=None).split()) == 4
                      and found)
    second = Job("-c8 --bamount 4", f"report job {gate}")
    run("scontrol", "suspend", first.id)
    assert second.report("job")["mask"] == ALL_CPUS
    held = bindings()
    assert held[first.id]["state"] == "suspended" and "overlaps" not in held[second.id]
    wait_until(lambda: all(map(is_frozen, pids)))
    audit()

    run("scancel", second.id)
    second.end_state()
    run("scontrol", "resume", first.id)
    wait_until(lambda: bindings()[first.id]["state"] != "suspended")
    audit()
    assert sorted((os.sched_getaffinity(int(pid)) for pid in pids), key=min) == sorted(
        (rank["mask"] for rank in ranks), key=min)

    # With no other job to notice it.
    run("scontrol", "suspend", first.id)
    wait_until(lambda: bindings()[first.id]["state"] == "suspended")
    run("scontrol", "resume", first.id)
    gate.open()
    assert first.end_state() == "COMPLETED"
