"""Who may do what, with real users."""

import os
from pathlib import Path

import pytest

from node import (
    ALL_CPUS, NEVER, NOT_PERMITTED, UNIFIED, Process, cpuset_path, ctl, job, journal, run, status)
from support.harness import wait_until

ALICE = 1001


def test_users_read_the_map_but_get_no_binding_by_default():
    assert ctl("status", user="alice")["free"] == "0-7"
    assert "allow_users" in ctl("acquire -job mine", user="alice", code=NOT_PERMITTED)["error"]


def test_only_the_owner_joins_a_binding_or_divides_it():
    ctl(f"acquire -job hers -uid {ALICE} -bunit S")
    assert job("-job hers", user="alice").mask() == {0, 1, 2, 3}
    assert job("-parent hers -bunit T", user="alice").mask() == {0}
    his = Process("cat", user="bob")
    ctl(f"attach -job hers -pid {his.pid}", user="bob", code=NOT_PERMITTED)
    ctl("acquire -job part -parent hers", user="bob", code=NOT_PERMITTED)
    assert his.mask() == ALL_CPUS


def test_a_job_cannot_shed_what_root_gave_it():
    ctl(f"acquire -job hers -uid {ALICE}")
    ctl("release -job hers", user="alice", code=NOT_PERMITTED)
    ctl("suspend -job hers", user="alice", code=NOT_PERMITTED)
    assert status(job="hers")["state"] == "held"


@pytest.mark.parametrize("owner", ["bob", "root"])
def test_a_user_attaches_only_her_own_processes(owner):
    ctl(f"acquire -job hers -uid {ALICE}")
    other = Process("cat", user=owner)
    home = cpuset_path(other.pid)
    ctl(f"attach -job hers -pid {other.pid}", user="alice", code=NOT_PERMITTED)
    assert (cpuset_path(other.pid), other.mask()) == (home, ALL_CPUS)


def test_credentials_decide_and_not_the_request(configure):
    configure(allow_users=True)
    ctl("acquire -job claimed -uid 0", user="alice", code=NOT_PERMITTED)
    assert ctl("acquire -job 1234", user="alice")["uid"] == ALICE
    assert ctl("acquire -job 1234 -source slurm")["cpus"] == "2-3"


def test_a_request_inside_a_binding_stays_inside(configure):
    configure(allow_users=True)
    ctl(f"acquire -job outer -uid {ALICE} -cpus 4-7")
    inside = ["bindctl", "run", "-job", "outer", "--", "bindctl", "run"]
    assert Process(*inside, "--", "cat", user="alice").mask() == {4, 5}
    run(*inside, "-allowed", "0-3", "--", "true", user="alice", code=NEVER)


def test_a_second_binding_is_no_way_out_of_the_first(configure):
    configure(allow_users=True)
    ctl(f"acquire -job small -uid {ALICE} -cpus 6-7")
    task = Process("cat", user="alice")
    ctl(f"attach -job small -pid {task.pid}")
    ctl("acquire -job large -bunit S", user="alice")
    ctl(f"attach -job large -pid {task.pid}", user="alice", code=NOT_PERMITTED)
    assert task.reach() == {6, 7}


def test_a_users_process_never_leaves_a_schedulers_cgroup(scheduler_job):
    task = scheduler_job(user="alice")
    home = cpuset_path(task.pid)
    ctl(f"acquire -job hers -uid {ALICE}")
    assert ctl(f"attach -job hers -pid {task.pid}", user="alice")["enforcement"] == "affinity"
    assert (cpuset_path(task.pid), task.mask()) == (home, {0, 1})


def test_a_user_cannot_confine_a_cgroup_in_place(scheduler_job):
    hers, his = scheduler_job(user="alice"), scheduler_job(user="bob")
    ctl(f"acquire -job hers -uid {ALICE}")
    ctl(f"attach -job hers -pid {hers.pid} -in_place", user="alice", code=NOT_PERMITTED)
    assert his.reach() == ALL_CPUS


def test_a_job_id_is_never_a_path_or_a_log_line():
    name = "../../escaped <3>x"
    running = Process("bindctl", "run", "-job", name, "--", "cat")
    assert "escaped" not in cpuset_path(running.pid)
    assert not list(Path("/sys/fs/cgroup" if UNIFIED else "/sys/fs/cgroup/cpuset").glob("esc*"))
    ctl("acquire -job", "a\nforged", code=64)
    ctl("acquire -job marker")
    wait_until(lambda: any("marker" in line for line in journal()))
    assert not any(line.startswith("forged") for line in journal())
    assert os.sched_getaffinity(running.pid) == {0, 1}
