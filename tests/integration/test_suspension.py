"""Lending a job's CPUs out, and taking them back."""

import json
import os
import signal
from pathlib import Path

import pytest

from support.harness import cpu_set, read_line, wait_until

HOST = "NSXCCCCXCCCC"


@pytest.fixture
def agent(sandbox):
    return sandbox.agent(topology=HOST)


def acquire(agent, job, amount, *flags):
    return agent.json("acquire", "-job", job, "-bamount", amount, *flags)


def states(agent):
    return {job: grant["state"] for job, grant in agent.jobs().items()}


def test_a_resumed_job_gets_its_own_cores_back(agent):
    acquire(agent, "first", 2)
    own = acquire(agent, "A", 4)["cpus"]
    assert agent.json("suspend", "-job", "A")["state"] == "suspended"
    assert cpu_set(acquire(agent, "B", 6)["cpus"]) >= cpu_set(own)
    assert agent.json("resume", "-job", "A", expect=75)["refused"] == "busy"
    for job in ("B", "first"):
        agent.ctl("release", "-job", job)
    resumed = agent.json("resume", "-job", "A")
    assert (resumed["cpus"], resumed["state"]) == (own, "held")


def test_a_resumed_job_moves_if_its_cores_are_taken(agent):
    acquire(agent, "A", 2)
    agent.ctl("suspend", "-job", "A")
    assert acquire(agent, "B", 1)["cpus"] == "0"
    assert agent.json("resume", "-job", "A")["cpus"] == "1-2"


def test_a_child_that_lent_its_cpus_does_not_keep_its_parent_suspended(agent):
    acquire(agent, "job", 2)
    acquire(agent, "lender", 1, "-parent", "job")
    agent.ctl("suspend", "-job", "lender")
    acquire(agent, "borrower", 2, "-parent", "job")
    agent.ctl("suspend", "-job", "job")
    agent.ctl("resume", "-job", "job")
    assert states(agent) == {"job": "held", "lender": "suspended", "borrower": "held"}
    agent.ctl("release", "-job", "borrower")
    agent.ctl("suspend", "-job", "job")
    agent.ctl("resume", "-job", "job")
    assert states(agent) == {"job": "held", "lender": "held"}


def test_cpus_that_were_reserved_meanwhile_are_given_up_only_if_there_are_others(agent):
    acquire(agent, "a", 2)
    acquire(agent, "b", 6)
    agent.ctl("suspend", "-job", "a")
    agent.config.write_text(json.dumps({"reserved_cpus": "0"}))
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: agent.status()["withheld"] == "0")
    assert agent.json("resume", "-job", "a")["cpus"] == "0-1"
    agent.ctl("suspend", "-job", "a")
    agent.ctl("release", "-job", "b")
    assert agent.json("resume", "-job", "a")["cpus"] == "1-2"


def test_an_observing_agent_refuses_no_resumption(sandbox):
    agent = sandbox.agent(topology=HOST, config={"observe": True})
    acquire(agent, "a", 8)
    agent.ctl("suspend", "-job", "a")
    acquire(agent, "b", 8)
    assert "would be refused" in agent.json("resume", "-job", "a")["unbound"]


def test_a_job_released_while_its_cpus_are_lent_keeps_them_after_the_borrower(agent):
    agent.job("-job", "a", "-bamount", 8)
    agent.ctl("suspend", "-job", "a")
    acquire(agent, "b", 8)
    agent.ctl("release", "-job", "a")
    assert agent.jobs()["b"]["overlaps"] == ["a"]
    agent.ctl("release", "-job", "b")
    assert states(agent) == {"a": "lingering"} and agent.free() == set()


@pytest.mark.parametrize("resumed", [False, True])
def test_suspension_and_resumption_outlive_a_damaged_journal(sandbox, resumed):
    agent = sandbox.agent(enforce="cgroup")
    job = agent.job("-job", "a", "-bunit", "T")
    agent.ctl("suspend", "-job", "a")
    if resumed:
        agent.ctl("resume", "-job", "a")
    agent.stop(signal.SIGKILL)
    journal = agent.state_dir / "journal"
    journal.write_bytes(journal.read_bytes()[:-5])
    agent.start()
    assert states(agent) == {"a": "running" if resumed else "suspended"}
    assert cpu_set(agent.json("resume", "-job", "a")["cpus"]) == job.cpus


@pytest.mark.parametrize("instance", ["env", "pe"])
@pytest.mark.parametrize("child_is_suspended", [None, False, True])
def test_a_job_that_binds_itself_resumes_only_on_its_own_cpus(agent, instance, child_is_suspended):
    if child_is_suspended is None:
        acquire(agent, "A", 2, "-binstance", instance)
    else:
        acquire(agent, "A", 2)
        acquire(agent, "step", 1, "-parent", "A", "-binstance", instance)
    if child_is_suspended:
        agent.ctl("suspend", "-job", "step")
    agent.ctl("suspend", "-job", "A")
    acquire(agent, "B", 1)
    assert "binds itself" in agent.json("resume", "-job", "A", expect=75)["reason"]
    agent.ctl("release", "-job", "B")
    assert agent.json("resume", "-job", "A")["cpus"] == "0-1"


@pytest.mark.parametrize("size, reserved", [(2, "2-3"), (8, "0-1")])
def test_a_later_reservation_does_not_keep_a_job_suspended(agent, size, reserved):
    own = acquire(agent, "A", size)["cpus"]
    agent.ctl("suspend", "-job", "A")
    reservation = ["-job", "r", "-from", "+720h", "-until", "+721h", "-bamount", 2]
    assert agent.json("reserve", *reservation)["cpus"] == reserved
    assert agent.json("resume", "-job", "A")["cpus"] == own


def test_a_reservation_that_has_begun_borrows_a_suspended_jobs_cpus(agent):
    acquire(agent, "A", 8)
    agent.ctl("suspend", "-job", "A")
    agent.ctl("reserve", "-job", "r", "-from", "now", "-until", "+1h")
    assert "reservation r" in agent.json("resume", "-job", "A", expect=75)["reason"]


@pytest.mark.parametrize("enforce", ["affinity", "cgroup"])
def test_a_user_lends_only_the_cpus_of_stopped_processes(sandbox, enforce):
    user = 65534
    agent = sandbox.agent(enforce=enforce, config={"allow_users": True})
    job = agent.spawn("run", "-job", "a", "-bunit", "T", "--", "sh", "-c",
                      "sleep 600 & echo $!; wait", uid=user)
    child = int(read_line(job))
    for pid in (job.pid, child):
        assert "not stopped" in agent.json("suspend", "-job", "a", uid=user, expect=75)["reason"]
        os.kill(pid, signal.SIGSTOP)
        wait_until(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
    assert agent.json("suspend", "-job", "a", uid=user)["state"] == "suspended"
