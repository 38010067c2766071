"""-bshield moves every other process off a job's CPUs, and gives the CPUs back."""

import os
import signal
from pathlib import Path

import pytest

from node import (
    ALL_CPUS, BUSY, CGROUPS, NEVER, NOT_ENFORCED, NOT_PERMITTED, UNIFIED, Process, agent_pid, call,
    clear_jobs, cpuset_path, ctl, job, set_online, status, systemctl)
from support.harness import PATIENCE, wait_until

KTHREADD = 2
LOGIN = ["systemd-run", "--quiet", "--scope", "--slice=user.slice", "--uid=alice"]
on_v2 = pytest.mark.skipif(not UNIFIED, reason="partitions belong to cgroup v2")


def shielded():
    """The CPUs that init may not use."""
    return ALL_CPUS - os.sched_getaffinity(1)


def last_cpu(process):
    return int(Path(f"/proc/{process.pid}/stat").read_text().split()[38])


def findings(*flags):
    answer = ctl("audit -sample 0", *flags, code=None)
    return {finding["kind"]: finding for finding in answer["findings"]}


@pytest.fixture(autouse=True)
def nothing_is_left():
    yield
    clear_jobs()
    assert not shielded()
    assert not [file for file in CGROUPS.rglob("cpuset.cpus.exclusive") if file.read_text().strip()]


@on_v2
def test_a_spinner_is_off_the_shield_until_the_job_ends():
    spinner = Process("taskset", "-c", "6", "sh", "-c", "while :; do :; done", echoes=False)
    wait_until(lambda: spinner.mask() == {6} and last_cpu(spinner) == 6)
    wider = Process("taskset", "-c", "5-6", "cat")
    running = job("-job quiet -bshield -allowed 6-7")
    assert running.reach() == {6, 7}
    assert not spinner.mask() & {6, 7} and wider.mask() == {5}
    wait_until(lambda: last_cpu(spinner) not in (6, 7))
    assert os.sched_getaffinity(KTHREADD) == ALL_CPUS - {6, 7}
    running.end()
    wait_until(lambda: (spinner.mask(), wider.mask()) == ({6}, {5, 6}))


@on_v2
def test_shields_outlast_the_agent_and_a_reload():
    first, second = job("-job a -bshield -allowed 6-7"), job("-job b -bshield -allowed 4-5")
    child = job("-job part -parent a -bunit T")
    ctl("acquire -job empty -bshield -allowed 2-3")
    systemctl("daemon-reload")
    assert shielded() == {2, 3, 4, 5, 6, 7}
    victim = agent_pid()
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: agent_pid() not in (0, victim))
    host = status()
    assert (host["free"], host["withheld"], shielded()) == ("0-1", "", {2, 3, 4, 5, 6, 7})
    assert (first.reach(), second.reach(), child.reach()) == ({6, 7}, {4, 5}, {6})
    assert "no CPU for the rest" in ctl("acquire -job last -bshield", code=BUSY)["reason"]
    assert job("-job empty").reach() == {2, 3}

    # One shield ends while no agent runs, and the journal is lost.
    systemctl("stop bindd.socket bindd.service")
    second.end()
    Path("/run/bindd/journal").unlink()
    systemctl("start bindd.socket")
    assert sorted(held["job"] for held in status()["jobs"]) == ["a", "empty", "part"]
    assert shielded() == {2, 3, 6, 7} and child.reach() == {6}


@on_v2
def test_a_shield_follows_its_job_through_its_life(hotplug):
    running = job("-job quiet -bshield -allowed 4-7")
    child = job("-job part -parent quiet -bunit T")
    call("Resize", job="quiet", bamount=2)
    assert shielded() == running.reach() == {4, 5, 6, 7}
    call("Resize", job="quiet", bamount=1)
    assert shielded() == running.reach() == {4, 5}

    call("Suspend", job="quiet")
    assert not shielded()
    ctl("acquire -job rival -bshield -allowed 4-5", code=BUSY)
    borrower = job("-job borrower -allowed 4-5")
    call("Resume", job="quiet")
    assert shielded() == running.reach() == {6, 7}
    assert (child.reach(), borrower.reach()) == ({6}, {4, 5})

    set_online({6, 7}, False)
    wait_until(lambda: status()["offline"] == "6-7")
    set_online({6, 7}, True)
    wait_until(lambda: not status()["offline"] and shielded() == running.mask() == {6, 7})

    assert call("Release", job="quiet")["state"] == "lingering"
    assert not shielded() and running.reach() == {6, 7}
    call("Release", job="quiet", force=True)
    assert running.reach() == child.reach() == {0, 1, 2, 3}
    # The survivors make way for the next shield.
    assert job("-bshield -allowed 2-3").reach() == shielded() == {2, 3}
    assert running.reach() == {0, 1}


@on_v2
def test_users_need_the_sites_leave_and_keep_their_claim_to_shielded_cpus(configure):
    def start(request, **options):
        return Process(*LOGIN, "bindctl", "run", *request.split(), "-deadline", PATIENCE, "--",
                       "cat", **options)

    configure(allow_users=True)
    assert "allow_shields" in ctl("acquire -job a -bshield", user="alice",
                                  code=NOT_PERMITTED)["error"]
    configure(allow_users=True, allow_shields=True)
    first = start("-bshield -allowed 6-7")
    assert first.reach() == shielded() == {6, 7}
    waiter = start("-wait -allowed 6-7", echoes=False)
    wait_until(lambda: status()["waiters"])
    first.end()
    assert waiter.answers() and waiter.reach() == {6, 7}


@on_v2
def test_a_shield_that_cannot_be_made_is_an_error(scheduler_job):
    assert "no CPU for the rest" in ctl("acquire -job a -bshield -cores all", code=NEVER)["reason"]
    assert "scheduler" in ctl("acquire -job a -bshield -source slurm", code=NEVER)["reason"]
    call("Acquire", job="plain")
    assert "top-level" in ctl("acquire -job a -bshield -parent plain", code=NEVER)["reason"]

    task = scheduler_job()
    call("Acquire", job="a", bshield=True, allowed="6-7")
    for flags in ("", "-in_place"):
        assert "shield" in ctl(f"attach -job a -pid {task.pid} {flags}", code=NOT_ENFORCED)["error"]
    assert shielded() == {6, 7} and not task.mask() & {6, 7}

    pinned = CGROUPS / "pinned"
    pinned.mkdir()
    try:
        (pinned / "cpuset.cpus").write_text("4-5")
        assert str(pinned) in ctl("acquire -job b -bshield -allowed 4-5",
                                  code=NOT_ENFORCED)["error"]
    finally:
        pinned.rmdir()
    assert status()["free"] == "2-5" and shielded() == {6, 7}


@on_v2
def test_audit_reports_interrupts_and_repairs_an_invalid_shield():
    running = job("-job quiet -bshield -allowed 6-7")
    number = next(actions.parent.name for actions in Path("/sys/kernel/irq").glob("*/actions")
                  if actions.read_text().strip() == "ttyS0")
    affinity = Path(f"/proc/irq/{number}/smp_affinity_list")
    before = affinity.read_text()
    affinity.write_text("7")
    try:
        # The kernel moves this kind of interrupt when it next fires.
        Path("/dev/ttyS0").write_text("\n")
        found = findings()
    finally:
        affinity.write_text(before)
    assert list(found) == ["interrupt"] and f"{number} (ttyS0)" in found["interrupt"]["message"]

    shield = Path(f"{CGROUPS}{cpuset_path(running.pid)}").parent
    (shield.parent / "cpuset.cpus.exclusive").write_text("0")
    assert not shielded()
    assert "invalid" in findings()["shield"]["message"]
    assert "shield" not in findings("-repair")
    assert shielded() == running.reach() == {6, 7}


@pytest.mark.skipif(UNIFIED, reason="cgroup v2 has partitions")
def test_a_shield_says_that_it_needs_cgroup_v2():
    assert "cgroup v2" in ctl("acquire -job a -bshield", code=NOT_ENFORCED)["error"]
    assert status()["free"] == "0-7"
