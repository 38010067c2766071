"""The kernel keeps each job from the GPUs of other jobs."""

import os
import signal

from cards import ALICE, ALL, LOGIN, Shell, job, nodes_of, service_opens
from node import CGROUPS, UNIFIED, agent_pid, call, clear_jobs, configure, ctl, status, systemctl
from support.harness import wait_until


def enforcement():
    return {held["job"]: held.get("gpu_enforcement") for held in status()["jobs"]}


def test_a_job_cannot_open_another_jobs_gpu_even_if_the_agent_is_killed():
    early = job("-job early -bunit T")
    first = job("-job first -bgpus 1 -bunit T", *LOGIN, *ALICE)
    # This job names gpu:2 and gpu:1, which it will count as 1 and 0.
    late = job("-job late -bunit T", "env", "ROCR_VISIBLE_DEVICES=2,1")
    second = job("-job second -bgpus 1 -bunit T")
    shells, expected = [early, first, late, second], [ALL, [0], [1, 2], [1]]
    assert [shell.opens() for shell in shells] == expected
    assert [shell.says("echo $ROCR_VISIBLE_DEVICES") for shell in shells] == ["", "0", "1,0", "0"]
    told = {"early": None, "first": "cgroup", "late": "cgroup", "second": "cgroup"}
    assert enforcement() == told

    killed = agent_pid()
    os.kill(killed, signal.SIGKILL)
    assert [shell.opens() for shell in shells] == expected
    wait_until(lambda: agent_pid() not in (0, killed))
    configure(allow_users=True)
    systemctl("daemon-reload")
    joined = job("-job second -join")
    assert [shell.opens() for shell in [*shells, joined]] == [*expected, [1]]
    assert enforcement() == told
    clear_jobs()
    assert UNIFIED or not list(CGROUPS.glob("devices/**/bindd-grant-*"))


def test_a_child_divides_its_parents_gpus_and_a_process_takes_no_denial_along():
    parent = job("-job parent -bgpus 2 -cores 3", *LOGIN, *ALICE)
    assert parent.opens() == parent.child_opens("-bunit T") == [0, 1]
    assert parent.child_opens("-bgpus 1 -bunit T") == [0]
    ctl("acquire -job sibling -parent parent -bgpus 1 -bunit T")
    assert parent.child_opens("-bunit T") == parent.child_opens("-bgpus 1 -bunit T") == [1]

    moved = Shell()
    call("Attach", job="sibling", pid=moved.pid)
    assert moved.opens() == [0]
    ctl("acquire -job other -bgpus 1 -bunit T")
    assert call("Attach", job="other", pid=moved.pid)["gpu_enforcement"] == "cgroup"
    assert moved.opens() == [2]
    call("Release", job="other", force=True)
    assert moved.opens() == [2]


def test_ranks_share_their_jobs_gpus_and_a_restriction_of_the_site_stays():
    ctl("acquire -job launch -slots 2 -bgpus 1 -bunit T")
    assert job("-job launch -slot 1").opens() == [0, 1]
    allowed = [f"-pDeviceAllow={node}" for gpu in (1, 2) for node in nodes_of(gpu)]
    limited = Shell(*LOGIN, "-pDevicePolicy=closed", *allowed)
    call("Attach", job="launch", pid=limited.pid)
    # On v2 the process stays in its cgroup, where the site's program is.
    assert limited.opens() == ([1, 2] if UNIFIED else [1])
    assert service_opens() == ALL


def test_env_renumbers_a_variable_from_before_the_process_entered():
    ctl("acquire -job holder -bgpus 1 -bunit T")
    call("Acquire", job="late", bunit="T")
    shell = Shell("env", "ROCR_VISIBLE_DEVICES=2")
    call("Attach", job="late", pid=shell.pid)
    for _ in range(2):
        assert shell.says('eval "$(bindctl env -job late)"; echo $ROCR_VISIBLE_DEVICES') == "1"


def test_a_cgroup_that_was_confined_in_place_gets_its_gpus_back():
    borrowed = CGROUPS / ("borrowed" if UNIFIED else "cpuset/borrowed")
    borrowed.mkdir(exist_ok=True)
    (borrowed / "cpuset.cpus").write_text("0-7")
    (borrowed / "cpuset.mems").write_text("0-3")

    def start():
        shell = Shell()
        (borrowed / "cgroup.procs").write_text(str(shell.pid))
        return shell

    first = start()
    call("Acquire", job="service", bgpus=1, bunit="T")
    grant = call("Attach", job="service", pid=first.pid, in_place=True)
    assert (grant["cgroup"], grant["gpu_enforcement"]) == (str(borrowed), "cgroup")
    assert first.opens() == [0]
    clear_jobs()
    assert start().opens() == ALL
    clear_jobs()
    borrowed.rmdir()
