"""Lending a job's CPUs out, and taking them back."""

import json
import signal

import pytest

from support.harness import cpu_set, wait_until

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
