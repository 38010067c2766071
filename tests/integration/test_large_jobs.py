"""Root is served while the agent walks over the processes of a user's large job.

The agent is stopped while the calls are sent, and the journal shows in which order it worked.
"""

import json
import os
import signal
from contextlib import contextmanager

import pytest

from support.harness import NOBODY, acting_as, cpu_set, needs_cpus, read_line, wait_until

CROWD = "exec 3<&0; for i in $(seq 200); do cat <&3 & done; echo $!; wait"
MARKS = 40


def message(method, call_id=None, **parameters):
    call = {"method": f"io.bindd.Agent.{method}", "parameters": parameters}
    return json.dumps(call | ({"io.bindd.call_id": call_id} if call_id else {})).encode() + b"\0"


@contextmanager
def stopped(agent):
    agent.process.send_signal(signal.SIGSTOP)
    yield
    agent.process.send_signal(signal.SIGCONT)


class LargeJob:
    """A user's job of 201 processes, on one of its parent's two CPUs."""

    def __init__(self, sandbox, enforce):
        needs_cpus(2)
        self.agent = sandbox.agent(enforce=enforce)
        self.shell = sandbox.launch(["sh", "-c", CROWD], uid=NOBODY)
        self.last_pid = int(read_line(self.shell))
        self.agent.call("Acquire", job="parent", uid=NOBODY, bunit="T", bamount=2)
        self.root = self.agent.connect()
        with acting_as(NOBODY):
            self.user = self.agent.connect()
        assert "error" not in self.user.call("Acquire", job="crowd", parent="parent", bunit="T")
        self.calls = 0

    def beside_root(self, send_first):
        """How many of root's marks came before the journal's last line of other work."""
        journal = self.agent.state_dir / "journal"
        start = journal.stat().st_size
        marks = [f"mark{self.calls}.{mark}" for mark in range(MARKS)]
        with stopped(self.agent):
            send_first()
            self.root.socket.sendall(
                b"".join(message("Acquire", job=mark, bamount=0) for mark in marks))
        assert all("error" not in self.root.receive() for _ in marks)
        self.answer = self.user.receive()
        lines = journal.read_text()[start:].splitlines()
        while lines and '"mark' in lines[-1]:
            lines.pop()
        return sum('"mark' in line for line in lines)

    def send(self, method, **parameters):
        self.calls += 1
        self.user.socket.sendall(message(method, self.calls, job="crowd", **parameters))

    def is_no_obstacle(self, method, **parameters):
        marks = self.beside_root(lambda: self.send(method, **parameters))
        assert "error" not in self.answer
        return marks >= 8

    def is_on_its_cpus(self):
        return os.sched_getaffinity(self.last_pid) == cpu_set(self.agent.jobs()["crowd"]["cpus"])


@pytest.fixture
def large_job(sandbox):
    jobs = []
    yield lambda enforce: jobs.append(LargeJob(sandbox, enforce)) or jobs[-1]
    for job in jobs:
        job.root.socket.close()
        job.user.socket.close()


@pytest.mark.parametrize("enforce", ["affinity", "cgroup"])
def test_root_is_served_during_each_call_that_walks_a_users_job(large_job, enforce):
    job = large_job(enforce)
    assert job.is_no_obstacle("Attach", pid=job.shell.pid) and job.is_on_its_cpus()
    assert job.is_no_obstacle("Resize", bamount=2) and job.is_on_its_cpus()
    assert job.is_no_obstacle("Resize", bamount=1) and job.is_on_its_cpus()
    assert job.is_no_obstacle("Repair")

    os.killpg(job.shell.pid, signal.SIGSTOP)
    wait_until(lambda: "error" not in job.user.call("Suspend", job="crowd"), "the job to stop")
    borrowed = job.agent.call("Acquire", job="borrower", parent="parent", bunit="T")["cpus"]
    assert job.is_no_obstacle("Resume") and job.is_on_its_cpus()
    assert job.answer["parameters"]["cpus"] != borrowed
    assert job.is_no_obstacle("Suspend")
    job.agent.call("Resume", job="crowd")

    assert job.is_no_obstacle("Release", force=True)
    assert os.sched_getaffinity(job.last_pid) == cpu_set(job.agent.jobs()["parent"]["cpus"])


def test_root_is_served_while_a_resize_that_waited_is_carried_out(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    job.agent.call("Acquire", job="rival", parent="parent", bunit="T")
    job.send("Resize", bamount=2, wait=True)
    wait_until(lambda: job.agent.status()["waiters"])
    assert job.beside_root(lambda: job.root.send("Release", job="rival")) >= 8
    assert "error" not in job.answer and job.is_on_its_cpus()


def test_roots_call_on_the_walked_job_is_answered_after_the_walk(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    with stopped(job.agent):
        job.send("Resize", bamount=2)
        job.root.socket.sendall(message("Fit") * 6 + message("Release", job="parent"))
    assert job.user.receive()["parameters"]["state"] == "running"
    assert [job.root.receive() for _ in range(7)][-1]["parameters"]["state"] == "lingering"
    assert len(os.sched_getaffinity(job.last_pid)) == 2 and job.is_on_its_cpus()


def test_a_walk_outlasts_its_caller_and_a_reload_and_loses_no_release(large_job):
    job = large_job("affinity")
    job.agent.call("Attach", job="crowd", pid=job.shell.pid)
    journal = job.agent.state_dir / "journal"
    job.send("Resize", bamount=2)
    wait_until(lambda: "moving_from" in journal.read_text(), "the move to begin")
    job.root.send("Release", job="parent")
    job.root.socket.close()
    job.user.socket.close()
    job.agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: job.agent.jobs()["crowd"]["state"] == "lingering", "the release")
    wait_until(lambda: "reloaded" in job.agent.log(), "the reload")
    assert len(os.sched_getaffinity(job.last_pid)) == 2 and job.is_on_its_cpus()
